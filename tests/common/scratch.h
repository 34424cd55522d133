/* A temporary working directory for a group of tests, and the files that tests are given. */
#ifndef PENTAD_TESTS_COMMON_SCRATCH_H
#define PENTAD_TESTS_COMMON_SCRATCH_H

#include <stddef.h>

/* A group's set-up and tear-down. Between them, relative paths are in a directory of their own. */
int scratch_enter(void **state);
int scratch_leave(void **state);

void scratch_write(const char *path, const void *data, size_t size);
void scratch_write_text(const char *path, const char *text);

/* Overwrites or extends part of a file. A gap before `offset` takes no disk space. */
void scratch_patch(const char *path, long long offset, const void *data, size_t size);

/* Writes the path of something in the source tree into PATH_MAX bytes, and returns it. */
const char *source_path(char *path, const char *name);

/* Likewise under ../shared/data. Without that directory, skips the test. */
const char *shared_path(char *path, const char *name);

#endif
