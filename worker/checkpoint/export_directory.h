/*
 * Where an export goes. It is written as NAME.partial-TOKEN beside its place, and renamed once it
 * is complete. What was there becomes NAME.set-aside-N, unless it is an earlier export of this run.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_EXPORT_DIRECTORY_H
#define PENTAD_WORKER_CHECKPOINT_EXPORT_DIRECTORY_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* pentad-export.json: whose export a directory holds, and which files are part of it. */
struct pt_receipt {
    int64_t step;
    uint64_t run, owner; /* see pt_lineage_owner(); 0 if it does not say */
    enum { PT_BYTES_UNKNOWN, PT_BYTES_NO, PT_BYTES_YES } bytes; /* are its tokens */
    struct json_t *files; /* each one's size, by name; NULL if there is no receipt */
};

/* Anything that is not a receipt counts as none. Free it unless this fails. */
int pt_receipt_read(struct pt_receipt *receipt, const char *directory, struct pt_error *error);
void pt_receipt_free(struct pt_receipt *receipt);

/* Whether any of its files has been written to since. */
bool pt_receipt_is_outdated(const struct pt_receipt *receipt, const char *directory);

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

/* Takes the reference to `json`, which is NULL if memory was short. */
int pt_export_write_json(const char *directory, const char *name, struct json_t *json,
                         struct pt_error *error);

#endif
