/* Notices that a file has changed since the run began, at the cost of one stat for each read. */
#ifndef PENTAD_WORKER_DATA_FINGERPRINT_H
#define PENTAD_WORKER_DATA_FINGERPRINT_H

#include "common/file.h"

/* This travels between ranks, so it has no padding. */
struct pt_fingerprint {
    int64_t size;
    int64_t modified, changed; /* mtime and ctime, in ns; the latter is 0 if it proves nothing */
    uint64_t digest : 62;
    uint64_t whole : 1;   /* the digest is of every byte, and so the times do not matter */
    uint64_t foreign : 1; /* rank 0's, whose file may be another copy with other times */
};

/* In ns, by the clock that dates files. */
int64_t pt_file_clock(void);

/* Reads all of the file if it fits `budget`, which it then takes its bytes from; else a little. */
int pt_fingerprint_take(const struct pt_file *file, int64_t *budget,
                        struct pt_fingerprint *fingerprint, struct pt_error *error);

/* Of a file that was just opened. Asks the file system nothing. */
int pt_fingerprint_check_size(const struct pt_file *file, const struct pt_fingerprint *fingerprint,
                              struct pt_error *error);

/*
 * Call it after a read: a writer changes the times before the bytes. Renews the fingerprint if only
 * the times have changed. `began` is when this rank opened the data.
 */
int pt_fingerprint_check(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                         int64_t began, struct pt_error *error);

/* `what` is as in "deleted". */
int pt_fingerprint_refuse(const char *path, const char *what, struct pt_error *error);

#endif
