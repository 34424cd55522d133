#include "worker/monitor/metrics_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "worker/checkpoint/disk.h"

enum { LINE_BYTES = 16 << 20, MOST_PENDING = 64 << 20, RIVALS = 64, LAST_WAIT_SECONDS = 10 };

static bool is_own_stream(const struct stat *status)
{
    struct stat stream;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (!fstat(descriptor, &stream) && stream.st_dev == status->st_dev &&
            stream.st_ino == status->st_ino)
            return true;
    return false;
}

/* The length of the file up to its last newline: a killed job may have left half a line. */
static int find_whole_lines(const struct pt_file *file, int64_t *length, struct pt_error *error)
{
    for (*length = file->size; *length > 0;) {
        char block[BUFSIZ];
        int64_t size = pt_min(*length, sizeof block);
        if (file->size - *length >= LINE_BYTES)
            return pt_refuse(error,
                             "--metrics %s ends in a line of over %d bytes; name another file",
                             file->path, LINE_BYTES);
        *length -= size;
        if (pt_file_read(file, *length, block, size, error))
            return -1;
        const char *newline = memrchr(block, '\n', (size_t)size);
        if (newline) {
            *length += newline + 1 - block;
            break;
        }
    }
    return 0;
}

static int check_content(const char *path, struct pt_error *error)
{
    struct pt_file file;
    char start[sizeof PT_METRICS_LINE_START - 1];
    int64_t length;
    if (pt_file_open(path, O_RDONLY, &file, error))
        return -1;
    int64_t size = pt_min(file.size, sizeof start);
    int status = pt_file_read(&file, 0, start, size, error);
    if (!status && memcmp(start, PT_METRICS_LINE_START, (size_t)size) != 0)
        status =
            pt_refuse(error, "--metrics %s exists and holds no metrics; name another file", path);
    if (!status)
        status = find_whole_lines(&file, &length, error);
    pt_file_close(&file);
    return status;
}

int pt_metrics_file_check(struct pt_metrics_file *file, struct pt_error *error)
{
    struct stat status;
    if (!file->path)
        return 0;
    file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file->descriptor < 0 || fstat(file->descriptor, &status))
        return pt_refuse(error,
                         "cannot write --metrics %s: %s; name a file in a writable directory",
                         file->path, strerror(errno));
    /* Terminals and pipes have nothing to lose, and nor has wherever our own output is sent. */
    file->plain = S_ISREG(status.st_mode) && !is_own_stream(&status);
    file->open = !file->plain;
    if (!is_own_stream(&status))
        fcntl(file->descriptor, F_SETFL, O_APPEND | O_NONBLOCK);
    if (!file->plain)
        return 0;
    close(file->descriptor);
    return check_content(file->path, error);
}

/* Whether it is empty or ends in a line of this run; and its `length` without a half line. */
static bool is_ours(const struct pt_metrics_file *file, const struct pt_file *found,
                    int64_t *length)
{
    char ours[64], end[64];
    struct pt_error unreadable;
    int64_t size = snprintf(ours, sizeof ours, PT_METRICS_LINE_END, file->run);
    if (find_whole_lines(found, length, &unreadable) || *length < size ||
        pt_file_read(found, *length - size, end, size, &unreadable))
        return found->size == 0;
    bool named = !memcmp(end, ours, (size_t)(strchr(ours, ':') - ours));
    return named ? !memcmp(end, ours, (size_t)size) : file->owns_unnamed;
}

/* The lock shows that a job still writes there, even one that has written nothing yet. */
static int try_to_take(struct pt_metrics_file *file, const char *path, const char *former,
                       struct pt_error *error)
{
    struct pt_file found;
    struct flock all = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    struct stat status;
    int64_t length = 0;
    if (pt_file_open(path, O_RDWR | O_CREAT | O_APPEND, &found, error))
        return -1;
    bool busy = fcntl(found.descriptor, F_OFD_SETLK, &all) && (errno == EAGAIN || errno == EACCES);
    if (!fstat(found.descriptor, &status))
        found.size = status.st_size;
    file->open = !busy && is_ours(file, &found, &length) && !ftruncate(found.descriptor, length);
    if (!file->open) {
        pt_file_close(&found);
        return 0;
    }
    if (*former)
        pt_disk_copy_permissions(former, path);
    file->descriptor = found.descriptor;
    free(found.path);
    return 0;
}

/* A job whose file is set aside goes on writing to it under the new name. */
static int take(struct pt_metrics_file *file, struct pt_error *error)
{
    char path[PATH_MAX], aside[PATH_MAX] = "";
    if (pt_disk_resolve(file->path, path, error))
        return -1;
    for (int rival = 0; rival < RIVALS; rival++) {
        if (try_to_take(file, path, aside, error))
            return -1;
        if (file->open)
            return 0;
        if (!pt_disk_set_aside(path, aside, error))
            PT_TELL(file->tell, "%s held the metrics of another run, which are now in %s",
                    file->path, aside);
    }
    return -1;
}

/* A reader that has gone must not pass for a closed stdout, which stops the run. */
static ssize_t write_quietly(int descriptor, const char *data, size_t size)
{
    sigset_t pipe_only, before;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
    ssize_t written = write(descriptor, data, size);
    int cause = errno;
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return written;
}

static void drop_pending(struct pt_metrics_file *file, size_t size)
{
    file->torn = file->pending[size - 1] != '\n';
    file->pending_size -= size;
    memmove(file->pending, file->pending + size, file->pending_size);
}

static void forget_if_deleted(struct pt_metrics_file *file)
{
    struct stat status;
    if (!file->open || !file->plain || (!fstat(file->descriptor, &status) && status.st_nlink > 0))
        return;
    close(file->descriptor);
    file->open = false;
    if (file->torn)
        drop_pending(file, (size_t)((char *)rawmemchr(file->pending, '\n') + 1 - file->pending));
}

static int flush(struct pt_metrics_file *file, double patience, struct pt_error *error)
{
    double deadline = pt_now() + patience;
    forget_if_deleted(file);
    if (!file->open && take(file, error))
        return -1;
    while (file->pending_size > 0) {
        struct pollfd ready = {.fd = file->descriptor, .events = POLLOUT};
        if (poll(&ready, 1, (int)(1000 * fmax(deadline - pt_now(), 0))) == 0)
            return pt_fail(error, "the reader of %s does not keep up", file->path);
        ssize_t written = write_quietly(file->descriptor, file->pending, file->pending_size);
        if (written > 0)
            drop_pending(file, (size_t)written);
        else if (errno != EINTR && errno != EAGAIN)
            return pt_fail(error, "cannot write %s: %s", file->path, strerror(errno));
    }
    return 0;
}

void pt_metrics_file_append(struct pt_metrics_file *file, const char *line, size_t size)
{
    struct pt_error error;
    size_t total = file->pending_size + size;
    char *pending = total <= MOST_PENDING ? realloc(file->pending, total) : NULL;
    if (pending) {
        memcpy(pending + file->pending_size, line, size);
        file->pending = pending;
        file->pending_size = total;
    }
    file->started = true;
    bool troubled = flush(file, 0, &error);
    if (troubled && !file->troubled)
        PT_TELL(file->tell, "the metrics wait in memory while training goes on: %s", error.message);
    file->troubled = troubled;
}

void pt_metrics_file_close(struct pt_metrics_file *file)
{
    struct pt_error error;
    if (file->pending_size > 0 && flush(file, LAST_WAIT_SECONDS, &error))
        PT_TELL(file->tell, "the last metrics were not written: %s", error.message);
    if (file->open && close(file->descriptor))
        PT_TELL(file->tell, "the last metrics may not be in %s: %s", file->path, strerror(errno));
    free(file->pending);
    *file = (struct pt_metrics_file){0};
}
