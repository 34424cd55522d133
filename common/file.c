#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int explain_open(const char *path, int cause, struct pt_error *error)
{
    if (cause == ENOENT || cause == ENOTDIR || cause == ENAMETOOLONG || cause == ELOOP)
        return pt_refuse(error, "cannot open %s: %s; check the path, and that every node sees it",
                         path, strerror(cause));
    if (cause == EACCES || cause == EROFS || cause == EISDIR)
        return pt_refuse(error, "cannot open %s: %s; check the path and its permissions", path,
                         strerror(cause));
    return pt_fail(error, "cannot open %s: %s", path, strerror(cause));
}

static bool is_lfs_pointer(const struct pt_file *file)
{
    static const char mark[] = "version https://git-lfs";
    char start[sizeof mark] = "";
    return file->size < 1024 && pread(file->descriptor, start, sizeof mark - 1, 0) > 0 &&
           !strcmp(start, mark);
}

static int inspect(struct pt_file *file, struct pt_error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status))
        return explain_open(file->path, errno, error);
    if (!S_ISREG(status.st_mode))
        return pt_refuse(error, "%s is %s; name a regular file", file->path,
                         S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
    file->size = status.st_size;
    if (is_lfs_pointer(file))
        return pt_refuse(error,
                         "%s is a Git LFS pointer, not the file itself; run `git lfs pull` there",
                         file->path);
    return 0;
}

int pt_file_open(const char *path, int flags, struct pt_file *file, struct pt_error *error)
{
    *file = (struct pt_file){0};
    /* Without O_NONBLOCK, a named pipe would hang here before it could be refused. */
    int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0)
        return explain_open(path, errno, error);
    *file = (struct pt_file){.path = strdup(path), .descriptor = descriptor};
    if (!file->path) {
        close(descriptor);
        return pt_out_of_memory(error);
    }
    if (inspect(file, error)) {
        pt_file_close(file);
        return -1;
    }
    return 0;
}

void pt_file_close(struct pt_file *file)
{
    if (file->path)
        close(file->descriptor);
    free(file->path);
    *file = (struct pt_file){0};
}

int pt_file_read(const struct pt_file *file, int64_t offset, void *data, int64_t size,
                 struct pt_error *error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t got =
            pread(file->descriptor, (char *)data + done, (size_t)(size - done), offset + done);
        if (got > 0)
            done += got;
        else if (got == 0)
            return pt_fail(error,
                           "%s had %" PRId64 " bytes and now ends before byte %" PRId64
                           "; leave it unchanged while the job runs",
                           file->path, file->size, offset + size);
        else if (errno != EINTR)
            return pt_fail(error, "cannot read %s: %s", file->path, strerror(errno));
    }
    return 0;
}

static int explain_write(const struct pt_file *file, int cause, struct pt_error *error)
{
    bool full = cause == ENOSPC || cause == EDQUOT;
    return pt_fail(error, "cannot write %s: %s%s", file->path, strerror(cause),
                   full ? "; free some space or write elsewhere" : "");
}

int pt_file_write(const struct pt_file *file, int64_t offset, const void *data, int64_t size,
                  struct pt_error *error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t put = pwrite(file->descriptor, (const char *)data + done, (size_t)(size - done),
                             offset + done);
        if (put > 0)
            done += put;
        else if (put == 0 || errno != EINTR)
            return explain_write(file, put == 0 ? ENOSPC : errno, error);
    }
    return 0;
}

int pt_file_sync(const struct pt_file *file, struct pt_error *error)
{
    return fsync(file->descriptor) ? explain_write(file, errno, error) : 0;
}

int pt_file_read_all(const struct pt_file *file, int64_t limit, void **data, struct pt_error *error)
{
    if (file->size > limit)
        return pt_refuse(error,
                         "%s has %" PRId64 " bytes, where at most %" PRId64
                         " are expected; check that it is the right file",
                         file->path, file->size, limit);
    *data = calloc((size_t)file->size + 1, 1);
    return *data ? pt_file_read(file, 0, *data, file->size, error) : pt_out_of_memory(error);
}

static int check_text(const struct pt_file *file, char *text, struct pt_error *error)
{
    if (strlen(text) < (size_t)file->size) {
        int line = 1;
        for (const char *at = text; *at; at++)
            line += *at == '\n';
        return pt_refuse(error,
                         "%s:%d: a zero byte shows that this is binary or UTF-16; it must be "
                         "text, saved as UTF-8 and not compressed",
                         file->path, line);
    }
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        memmove(text, text + 3, (size_t)file->size - 2);
    return 0;
}

int pt_file_read_text(const char *path, int64_t limit, char **text, struct pt_error *error)
{
    struct pt_file file;
    void *content = NULL;
    bool failed = pt_file_open(path, O_RDONLY, &file, error) ||
                  pt_file_read_all(&file, limit, &content, error) ||
                  check_text(&file, content, error);
    pt_file_close(&file);
    if (failed)
        free(content);
    else
        *text = content;
    return failed ? -1 : 0;
}

bool pt_path_exists(const char *path)
{
    struct stat status;
    return !lstat(path, &status) || (errno != ENOENT && errno != ENOTDIR);
}

bool pt_path_is_directory(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

int pt_path_format(char *path, struct pt_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return pt_refuse(error, "the path %.60s... is longer than %d bytes; use a shorter one",
                         path, PATH_MAX - 1);
    return 0;
}

int pt_path_beside(char *path, const char *file, const char *name, struct pt_error *error)
{
    const char *slash = *name == '/' ? NULL : strrchr(file, '/');
    return pt_path_format(path, error, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
}

size_t pt_file_peek(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, size - 1, file) : 0;
    if (file)
        fclose(file);
    text[length] = '\0';
    return length;
}
