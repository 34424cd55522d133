#include "worker/checkpoint/export_directory.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/text.h"
#include "worker/checkpoint/disk.h"

#define PARTIAL ".partial-"

enum { ABANDONED_SECONDS = 24 * 60 * 60 };

/* Through any links, since it is their target that must be replaced. */
static void resolve(const char *given, char path[PATH_MAX])
{
    if (!realpath(given, path))
        snprintf(path, PATH_MAX, "%s", given);
}

void pt_export_directory_parent(const char *given, char parent[PATH_MAX])
{
    char path[PATH_MAX];
    resolve(given, path);
    snprintf(parent, PATH_MAX, "%s", dirname(path));
}

static int locate(struct pt_export_directory *directory, struct pt_error *error)
{
    char parent[PATH_MAX], path[PATH_MAX];
    pt_export_directory_parent(directory->given, parent);
    resolve(directory->given, path);
    if (pt_disk_make_directories(parent, "--export", error))
        return -1;
    if (!realpath(parent, directory->parent))
        return pt_disk_fail("find", parent, error);
    if (pt_path_format(directory->path, error, "%s/%s", directory->parent, basename(path)))
        return -1;
    struct stat inner, outer;
    if (!stat(directory->path, &inner) && !stat(directory->parent, &outer) &&
        inner.st_dev != outer.st_dev)
        return pt_refuse(error,
                         "--export %s is a mount point, which cannot be replaced in one step; name "
                         "a directory inside it",
                         directory->given);
    return 0;
}

/* The first half of the token is the owner's. */
static int name_partial(const struct pt_export_directory *directory, char path[PATH_MAX],
                        struct pt_error *error)
{
    uint64_t token;
    if (pt_disk_token(&token, error))
        return -1;
    return pt_path_format(path, error, "%s" PARTIAL "%08" PRIx32 "%08" PRIx32, directory->path,
                          (uint32_t)directory->receipt.owner, (uint32_t)token);
}

/* Another run may still be writing its own, or have left one that is complete. */
static bool is_abandoned(const struct pt_export_directory *directory, const char *path)
{
    size_t length = strlen(directory->path);
    if (strncmp(path, directory->path, length) != 0 ||
        strncmp(path + length, PARTIAL, strlen(PARTIAL)) != 0)
        return false;
    const char *token = path + length + strlen(PARTIAL);
    char receipt[PATH_MAX];
    struct pt_error too_long;
    struct stat status;
    if (strspn(token, "0123456789abcdef") != PT_TOKEN_DIGITS || token[PT_TOKEN_DIGITS] ||
        pt_path_format(receipt, &too_long, "%s/" PT_RECEIPT_FILE, path) ||
        pt_path_exists(receipt) || lstat(path, &status))
        return false;
    return strtoull(token, NULL, 16) >> 32 == (uint32_t)directory->receipt.owner ||
           time(NULL) - status.st_mtime > ABANDONED_SECONDS;
}

/*
 * What killed jobs left. Each is renamed first: should its job still run, that then fails, and
 * cannot commit a directory that is half deleted.
 */
static void sweep(const struct pt_export_directory *directory)
{
    struct dirent **entries;
    struct pt_error ignored;
    int count = scandir(directory->parent, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], doomed[PATH_MAX];
        if (!pt_path_format(path, &ignored, "%s/%s", directory->parent, entries[i]->d_name) &&
            is_abandoned(directory, path) && !name_partial(directory, doomed, &ignored) &&
            !rename(path, doomed))
            pt_disk_remove(doomed, &ignored);
    }
    if (count >= 0)
        pt_disk_free_entries(entries, count);
}

int pt_export_directory_begin(struct pt_export_directory *directory, struct pt_error *error)
{
    if (locate(directory, error))
        return -1;
    sweep(directory);
    if (name_partial(directory, directory->partial, error) ||
        pt_disk_make_directories(directory->partial, "--export", error))
        return -1;
    if (pt_path_is_directory(directory->path))
        pt_disk_copy_permissions(directory->path, directory->partial);
    return 0;
}

int pt_export_directory_check(const struct pt_export_directory *directory, struct pt_error *error)
{
    struct dirent **entries;
    struct pt_receipt earlier;
    if (!pt_path_exists(directory->path))
        return 0;
    int count = scandir(directory->path, &entries, pt_disk_is_entry, alphasort);
    if (count < 0)
        return pt_refuse(error, "cannot read %s: %s; give --export a new or empty directory",
                         directory->path, strerror(errno));
    int status = pt_receipt_read(&earlier, directory->path, error);
    for (int i = 0; i < count && !status && !earlier.files; i++)
        if (*entries[i]->d_name != '.')
            status = pt_refuse(error,
                               "--export %s holds %s, and no export; name a new or empty directory",
                               directory->given, entries[i]->d_name);
    pt_receipt_free(&earlier);
    pt_disk_free_entries(entries, count);
    return status;
}

void pt_export_directory_abandon(const struct pt_export_directory *directory)
{
    struct pt_error ignored;
    if (*directory->partial)
        pt_disk_remove(directory->partial, &ignored);
}

/* Any entry that a loader might take for a part of the new export. */
static bool is_of_a_model(const char *name)
{
    return pt_ends_with(name, "config.json") || strstr(name, ".safetensors") ||
           !strcmp(name, PT_RECEIPT_FILE);
}

/*
 * Unless `aside` holds a model that is not ours to replace, deletes our own files there and moves
 * the others back. Returns whether that has emptied it.
 */
static bool dissolve(const struct pt_export_directory *directory, const char *aside)
{
    struct dirent **entries;
    struct pt_receipt earlier;
    struct pt_error ignored;
    if (pt_receipt_read(&earlier, aside, &ignored))
        return false;
    bool ours = !earlier.files || (earlier.owner == directory->receipt.owner &&
                                   earlier.step <= directory->receipt.step &&
                                   !pt_receipt_is_outdated(&earlier, aside));
    int count = scandir(aside, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++)
        ours &=
            pt_receipt_lists(&earlier, entries[i]->d_name) || !is_of_a_model(entries[i]->d_name);
    for (int i = 0; i < count && ours; i++) {
        const char *name = entries[i]->d_name;
        char from[PATH_MAX], to[PATH_MAX];
        if (pt_path_format(from, &ignored, "%s/%s", aside, name) ||
            pt_path_format(to, &ignored, "%s/%s", directory->path, name))
            continue;
        if (pt_receipt_lists(&earlier, name))
            unlink(from);
        else if (!pt_path_exists(to))
            rename(from, to);
    }
    if (count >= 0)
        pt_disk_free_entries(entries, count);
    pt_receipt_free(&earlier);
    return !rmdir(aside);
}

/* Neither NFS nor Lustre can exchange two names, so for a moment there is no export at all. */
static int replace(const struct pt_export_directory *directory,
                   void (*tell)(const struct pt_error *note), struct pt_error *error)
{
    char aside[PATH_MAX] = "";
    if (pt_path_exists(directory->path) && pt_disk_set_aside(directory->path, aside, error))
        return -1;
    if (rename(directory->partial, directory->path))
        return pt_disk_fail("replace", directory->path, error);
    if (pt_disk_sync_directory(directory->parent, error))
        return -1;
    if (*aside && !dissolve(directory, aside))
        PT_TELL(tell, "%s held other output, which is now in %s", directory->given, aside);
    return 0;
}

int pt_export_directory_commit(const struct pt_export_directory *directory,
                               void (*tell)(const struct pt_error *note), struct pt_error *error)
{
    if (pt_receipt_write(&directory->receipt, directory->partial, error) ||
        pt_disk_sync_directory(directory->partial, error))
        return -1;
    int status = replace(directory, tell, error);
    if (status && pt_path_exists(directory->partial))
        pt_error_prefix(error, "the export is complete, but stays in %s", directory->partial);
    return status;
}
