#include "common/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/secret.h"

int pt_disk_token(uint64_t *token, struct pt_error *error)
{
    char secret[PT_SECRET_SIZE];
    if (pt_secret_make(secret, error))
        return -1;
    *token = strtoull(secret + strlen(secret) - PT_TOKEN_DIGITS, NULL, 16) | 1;
    return 0;
}

int pt_disk_fail(const char *verb, const char *path, struct pt_error *error)
{
    return pt_fail(error, "cannot %s %s: %s; check the space and permissions there", verb, path,
                   strerror(errno));
}

int pt_disk_make_directories(const char *path, const char *option, struct pt_error *error)
{
    char prefix[PATH_MAX];
    if (pt_path_format(prefix, error, "%s/", path))
        return -1;
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        /* Looked for afterwards, since the jobs of an array make the same parents at once. */
        int cause = mkdir(prefix, 0777) ? errno : 0;
        if (cause && !pt_path_is_directory(prefix))
            return pt_refuse(error,
                             "cannot make the directory %s: %s; give %s a writable directory",
                             prefix, strerror(cause), option);
        *slash = '/';
    }
    return 0;
}

int pt_disk_write(const char *directory, const char *name, const void *data, size_t size,
                  struct pt_error *error)
{
    char path[PATH_MAX];
    struct pt_file file = {0};
    bool failed = pt_path_format(path, error, "%s/%s", directory, name) ||
                  pt_file_open(path, O_WRONLY | O_CREAT | O_EXCL, &file, error) ||
                  pt_file_write(&file, 0, data, (int64_t)size, error) || pt_file_sync(&file, error);
    pt_file_close(&file);
    return failed ? -1 : 0;
}

int pt_disk_sync_directory(const char *path, struct pt_error *error)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some network file systems cannot, and have no need to. */
    bool failed = descriptor < 0 || (fsync(descriptor) && errno != EINVAL);
    int status = failed ? pt_disk_fail("store", path, error) : 0;
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

int pt_disk_resolve(const char *path, char resolved[PATH_MAX], struct pt_error *error)
{
    char whole[PATH_MAX], head[PATH_MAX];
    if (pt_path_format(whole, error, "%s%s", *path == '/' ? "/." : "./", path))
        return -1;
    for (size_t length = strlen(whole); length > 0; length--) {
        if (whole[length] && whole[length] != '/')
            continue;
        snprintf(resolved, PATH_MAX, "%.*s", (int)length, whole);
        if (realpath(resolved, head))
            return pt_path_format(resolved, error, "%s%s", head, whole + length);
    }
    return pt_disk_fail("find", path, error);
}

bool pt_disk_has(const char *directory, const char *name, char path[PATH_MAX])
{
    struct pt_error too_long;
    return *directory && !pt_path_format(path, &too_long, "%s/%s", directory, name) &&
           pt_path_exists(path);
}

int64_t pt_disk_usage(const char *path)
{
    DIR *listing = opendir(path);
    int64_t bytes = 0;
    if (!listing)
        return 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (!fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
            S_ISREG(status.st_mode))
            bytes += status.st_blocks * S_BLKSIZE;
    }
    closedir(listing);
    return bytes;
}

/* The name is taken first, since rename() would replace what another job has set aside. */
int pt_disk_set_aside(const char *path, char aside[PATH_MAX], struct pt_error *error)
{
    struct stat status;
    bool is_directory = !lstat(path, &status) && S_ISDIR(status.st_mode);
    for (int number = 1; !pt_path_format(aside, error, "%s.set-aside-%d", path, number); number++) {
        int made = is_directory ? mkdir(aside, 0700)
                                : open(aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (made < 0 && errno == EEXIST)
            continue;
        if (made >= 0 && !is_directory)
            close(made);
        if (made >= 0 && !rename(path, aside))
            return 0;
        pt_disk_fail("set aside", path, error);
        if (made >= 0)
            remove(aside);
        break;
    }
    return -1;
}

void pt_disk_copy_permissions(const char *from, const char *to)
{
    static const char *const lists[] = {"system.posix_acl_access", "system.posix_acl_default"};
    struct stat status;
    if (stat(from, &status))
        return;
    mode_t mode = (status.st_mode & ALLPERMS) | (S_ISDIR(status.st_mode) ? S_IRWXU : S_IWUSR);
    if (chown(to, (uid_t)-1, status.st_gid))
        mode &= ~(mode_t)S_IRWXG;
    for (int i = 0; i < PT_COUNT(lists); i++) {
        char list[XATTR_SIZE_MAX];
        ssize_t size = getxattr(from, lists[i], list, sizeof list);
        if (size > 0)
            setxattr(to, lists[i], list, (size_t)size, 0);
        else
            removexattr(to, lists[i]);
    }
    chmod(to, mode);
}

int pt_disk_is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

void pt_disk_free_entries(struct dirent **entries, int count)
{
    for (int i = 0; i < count; i++)
        free(entries[i]);
    if (count >= 0)
        free(entries);
}

int pt_disk_remove(const char *path, struct pt_error *error)
{
    if (!unlink(path) || errno == ENOENT)
        return 0;
    struct dirent **entries = NULL;
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return pt_disk_fail("delete", path, error);
    int count = scandirat(directory, ".", &entries, pt_disk_is_entry, NULL);
    int status = count < 0 ? pt_disk_fail("delete", path, error) : 0;
    for (int i = 0; i < count; i++)
        unlinkat(directory, entries[i]->d_name, 0);
    pt_disk_free_entries(entries, count);
    close(directory);
    /* NFS keeps a file that is open somewhere. That is no reason to end a run. */
    rmdir(path);
    return status;
}

enum pt_lock pt_disk_try_lock(const struct pt_file *file)
{
    struct flock all = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (!fcntl(file->descriptor, F_OFD_SETLK, &all))
        return PT_LOCK_TAKEN;
    return errno == EAGAIN || errno == EACCES ? PT_LOCK_BUSY : PT_LOCK_UNSUPPORTED;
}

struct pt_volume pt_disk_volume(const char *path)
{
    char copy[PATH_MAX], *there = copy;
    struct stat status;
    struct statvfs space;
    snprintf(copy, sizeof copy, "%s", path);
    while (!pt_path_exists(there) && strcmp(there, ".") != 0)
        there = dirname(there);
    if (stat(there, &status) || statvfs(there, &space) || space.f_blocks == 0)
        return (struct pt_volume){.free = INFINITY};
    return (struct pt_volume){status.st_dev, (double)space.f_bavail * (double)space.f_frsize};
}

struct pt_amount pt_disk_amount(double bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB", "PB"};
    int unit = 0;
    for (bytes /= 1000; bytes >= 999.5 && unit < PT_COUNT(units) - 1; unit++)
        bytes /= 1000;
    struct pt_amount amount;
    snprintf(amount.text, sizeof amount.text, "%.3g %s", bytes, units[unit]);
    return amount;
}
