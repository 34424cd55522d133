/*
 * Regular files, read and written at explicit offsets. Nothing is mapped, so a file that shrinks or
 * a server that goes away is an error and not a SIGBUS. Every message names the file.
 */
#ifndef PENTAD_COMMON_FILE_H
#define PENTAD_COMMON_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "our file formats are little-endian");

/* All zeros is a closed file, which is also what a failed open leaves. */
struct pt_file {
    char *path;
    int descriptor;
    int64_t size; /* bytes, when it was opened */
};

/* `flags` are open(2)'s. Refuses a directory, a pipe, and a Git LFS pointer in a file's place. */
int pt_file_open(const char *path, int flags, struct pt_file *file, struct pt_error *error);
void pt_file_close(struct pt_file *file);

/* These move all `size` bytes, or fail. Threads may share a file. */
int pt_file_read(const struct pt_file *file, int64_t offset, void *data, int64_t size,
                 struct pt_error *error);
int pt_file_write(const struct pt_file *file, int64_t offset, const void *data, int64_t size,
                  struct pt_error *error);

/* Waits until what was written is stored. Network file systems report a full disk only here. */
int pt_file_sync(const struct pt_file *file, struct pt_error *error);

/* All of a file of at most `limit` bytes, and a null byte. Free it even if this fails. */
int pt_file_read_all(const struct pt_file *file, int64_t limit, void **data,
                     struct pt_error *error);

/* All of a UTF-8 file of at most `limit` bytes, less any byte-order mark. The caller frees it. */
int pt_file_read_text(const char *path, int64_t limit, char **text, struct pt_error *error);

/* False only if nothing is there, so that opening the path can explain any other trouble. */
bool pt_path_exists(const char *path);
bool pt_path_is_directory(const char *path);

/* Formats a path into PATH_MAX bytes, and refuses a longer one. */
int pt_path_format(char *path, struct pt_error *error, const char *format, ...) PT_PRINTF(3, 4);

/* `name` if it is absolute, and otherwise that name in the directory of `file`. */
int pt_path_beside(char *path, const char *file, const char *name, struct pt_error *error);

/* The start of any file, such as one in /proc, and a null byte; "" if it cannot be read. */
size_t pt_file_peek(const char *path, char *text, size_t size);

#endif
