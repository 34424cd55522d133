/* Changing a file system in ways that survive a crash, and other jobs that do the same. */
#ifndef PENTAD_COMMON_DISK_H
#define PENTAD_COMMON_DISK_H

#include <dirent.h>
#include <limits.h>
#include <sys/types.h>

#include "common/file.h"

enum { PT_TOKEN_DIGITS = 16 };

/* A random number that marks one job's unfinished work. It is never 0. */
int pt_disk_token(uint64_t *token, struct pt_error *error);

/* Words errno as "cannot VERB PATH: ...", and returns -1. */
int pt_disk_fail(const char *verb, const char *path, struct pt_error *error);

/* As mkdir -p. `option` is the one that named the path. */
int pt_disk_make_directories(const char *path, const char *option, struct pt_error *error);

/* These return once the file, or the directory's entries, are stored. The file must be new. */
int pt_disk_write(const char *directory, const char *name, const void *data, size_t size,
                  struct pt_error *error);
int pt_disk_sync_directory(const char *path, struct pt_error *error);

/* Deletes a directory of files. It goes no deeper and follows no link, which may be a user's. */
int pt_disk_remove(const char *path, struct pt_error *error);

/* As realpath(), for a path whose last parts need not exist. */
int pt_disk_resolve(const char *path, char resolved[PATH_MAX], struct pt_error *error);

/* Whether `directory`, which may be "" for none, has that entry, and its path. */
bool pt_disk_has(const char *directory, const char *name, char path[PATH_MAX]);

/* The bytes that a directory of files takes. */
int64_t pt_disk_usage(const char *path);

/* Renames a file or a directory to the first free PATH.set-aside-N. */
int pt_disk_set_aside(const char *path, char aside[PATH_MAX], struct pt_error *error);

/* The group, the mode and the ACLs, as far as is allowed. The owner can always write. */
void pt_disk_copy_permissions(const char *from, const char *to);

/* For scandir(): all but "." and "..", and freeing its result, or its failure. */
int pt_disk_is_entry(const struct dirent *entry);
void pt_disk_free_entries(struct dirent **entries, int count);

enum pt_lock { PT_LOCK_TAKEN, PT_LOCK_BUSY, PT_LOCK_UNSUPPORTED };

/* Never waits. The lock lasts until the file is closed, or its holder dies. */
enum pt_lock pt_disk_try_lock(const struct pt_file *file);

struct pt_volume {
    dev_t device;
    double free; /* bytes; infinite if the file system does not say */
};

/* The file system of a path, which need not exist yet. */
struct pt_volume pt_disk_volume(const char *path);

struct pt_amount {
    char text[32];
};

/* "1.5 GB" */
struct pt_amount pt_disk_amount(double bytes);

#endif
