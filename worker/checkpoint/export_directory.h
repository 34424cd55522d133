/*
 * Where an export goes. It is written as NAME.partial-TOKEN beside its place, and renamed once it
 * is complete. What was there becomes NAME.set-aside-N, unless it is an earlier export of this run.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_EXPORT_DIRECTORY_H
#define PENTAD_WORKER_CHECKPOINT_EXPORT_DIRECTORY_H

#include <limits.h>

#include "worker/checkpoint/receipt.h"

struct pt_export_directory {
    /* The caller sets these two. */
    const char *given;
    struct pt_receipt receipt;                                /* with no files */
    char parent[PATH_MAX], path[PATH_MAX], partial[PATH_MAX]; /* with no links */
};

/* The directory above the export, which need not exist. */
void pt_export_directory_parent(const char *given, char parent[PATH_MAX]);

/* Makes the partial directory, with the permissions of the one that it will replace. */
int pt_export_directory_begin(struct pt_export_directory *directory, struct pt_error *error);

/* After that, if no work is at stake: refuses a place that has entries but no export. */
int pt_export_directory_check(const struct pt_export_directory *directory, struct pt_error *error);

/* Once its files are on disk. If it cannot take its place, the partial directory stays, complete.
 */
int pt_export_directory_commit(const struct pt_export_directory *directory,
                               void (*tell)(const struct pt_error *note), struct pt_error *error);

/* Deletes the partial directory, if begin() made one. */
void pt_export_directory_abandon(const struct pt_export_directory *directory);

#endif
