/*
 * For LD_PRELOAD: slow storage. Once the file $SLOW_AFTER is not empty, or always if that is
 * unset, each read and write of a file with $SLOW_PATH in its name takes $SLOW_MS longer.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "tests/worker/slow.h"

static void hold_up(int descriptor)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char *part = getenv("SLOW_PATH");
    if (part && readlink(link, path, sizeof path - 1) > 0 && strstr(path, part))
        slow_down("SLOW_MS");
}

#pragma GCC visibility push(default)

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    hold_up(fd);
    return ((__typeof__(pread) *)dlsym(RTLD_NEXT, "pread"))(fd, buf, nbytes, offset);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    hold_up(fd);
    return ((__typeof__(pwrite) *)dlsym(RTLD_NEXT, "pwrite"))(fd, buf, n, offset);
}

#pragma GCC visibility pop
