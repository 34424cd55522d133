#include "worker/data/fingerprint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

#include "common/arithmetic.h"

#define SECOND INT64_C(1000000000)

enum { BLOCK_BYTES = 65536, PROBES = 3, PROBE_BYTES = 4096 };

int64_t pt_file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Wraps around, for dates beyond 2262. */
static int64_t nanoseconds(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * SECOND + time.tv_nsec);
}

/* A second write within one tick of the file system's clock leaves the times as they were. */
static int64_t settled_change(const struct statx *status)
{
    int64_t changed = nanoseconds(status->stx_ctime);
    int64_t tick = status->stx_ctime.tv_nsec ? SECOND / 50 : 2 * SECOND;
    return llabs(pt_file_clock() - changed) < tick ? 0 : changed;
}

int pt_fingerprint_refuse(const char *path, const char *what, struct pt_error *error)
{
    return pt_refuse(error,
                     "%s was %s during the run; put the data back as it was, and let nothing "
                     "write to it",
                     path, what);
}

/* Past NFS's cache of attributes, which may be a minute older than the bytes that were read. */
static int look(const struct pt_file *file, struct statx *status, struct pt_error *error)
{
    if (!statx(file->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
               STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_NLINK | STATX_INO, status))
        return 0;
    if (errno == ESTALE || errno == ENOENT)
        return pt_fingerprint_refuse(file->path, "deleted or replaced", error);
    return pt_fail(error, "cannot read %s: %s", file->path, strerror(errno));
}

static int take_digest(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                       struct pt_error *error)
{
    char block[BLOCK_BYTES];
    int64_t size = fingerprint->size,
            length = pt_min(size, fingerprint->whole ? BLOCK_BYTES : PROBE_BYTES);
    int64_t blocks = fingerprint->whole ? pt_ceil_div(size, BLOCK_BYTES) : PROBES;
    uint64_t digest = 0;
    for (int64_t i = 0; i < blocks; i++) {
        int64_t offset = fingerprint->whole ? pt_min(i * length, size - length)
                                            : (size - length) / (PROBES - 1) * i;
        if (pt_file_read(file, offset, block, length, error))
            return -1;
        digest = XXH3_64bits_withSeed(block, (size_t)length, digest);
    }
    fingerprint->digest = digest >> 2;
    return 0;
}

static struct pt_fingerprint fingerprint_of(const struct statx *status, bool whole)
{
    return (struct pt_fingerprint){.size = (int64_t)status->stx_size,
                                   .modified = nanoseconds(status->stx_mtime),
                                   .changed = settled_change(status),
                                   .whole = whole};
}

int pt_fingerprint_take(const struct pt_file *file, int64_t *budget,
                        struct pt_fingerprint *fingerprint, struct pt_error *error)
{
    struct statx status;
    if (look(file, &status, error))
        return -1;
    *fingerprint = fingerprint_of(&status, (int64_t)status.stx_size <= *budget);
    *budget -= fingerprint->whole ? fingerprint->size : 0;
    return take_digest(file, fingerprint, error);
}

static int check_size(const char *path, int64_t size, const struct pt_fingerprint *fingerprint,
                      struct pt_error *error)
{
    if (size == fingerprint->size)
        return 0;
    return pt_refuse(error,
                     "%s has %" PRId64 " bytes, but %s %" PRId64
                     " at the start; %s, and let nothing write to it",
                     path, size, fingerprint->foreign ? "rank 0 found" : "had", fingerprint->size,
                     fingerprint->foreign ? "give every node the same data"
                                          : "put it back as it was");
}

int pt_fingerprint_check_size(const struct pt_file *file, const struct pt_fingerprint *fingerprint,
                              struct pt_error *error)
{
    return check_size(file->path, file->size, fingerprint, error);
}

/* A file that has only been moved is still the data. */
static int check_name(const struct pt_file *file, const struct statx *status,
                      struct pt_error *error)
{
    struct stat named;
    if (stat(file->path, &named))
        return status->stx_nlink ? 0 : pt_fingerprint_refuse(file->path, "deleted", error);
    return named.st_ino == status->stx_ino ? 0
                                           : pt_fingerprint_refuse(file->path, "replaced", error);
}

int pt_fingerprint_check(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                         int64_t began, struct pt_error *error)
{
    struct statx status;
    if (look(file, &status, error))
        return -1;
    struct pt_fingerprint now = fingerprint_of(&status, fingerprint->whole);
    if (status.stx_nlink && now.size == fingerprint->size &&
        now.modified == fingerprint->modified && now.changed &&
        now.changed == fingerprint->changed) {
        fingerprint->foreign = false;
        return 0;
    }
    if (check_name(file, &status, error) || check_size(file->path, now.size, fingerprint, error))
        return -1;
    bool copy = fingerprint->foreign && nanoseconds(status.stx_ctime) <= began;
    if (now.modified != fingerprint->modified && !fingerprint->whole && !copy)
        return pt_refuse(error,
                         "%s was rewritten or touched during the run; run again once it holds "
                         "what it did, and let nothing write to it",
                         file->path);
    if (take_digest(file, &now, error))
        return -1;
    if (now.digest != fingerprint->digest)
        return copy ? pt_refuse(error, "%s differs from rank 0's; give every node the same data",
                                file->path)
                    : pt_fingerprint_refuse(file->path, "rewritten", error);
    *fingerprint = now;
    return 0;
}
