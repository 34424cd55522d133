#include "worker/checkpoint/export_directory.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/disk.h"
#include "common/json.h"
#include "common/json_size.h"
#include "common/text.h"

#define RECEIPT_FILE "pentad-export.json"
#define PARTIAL ".partial-"

enum {
    RECEIPT_FORMAT = 1,
    MOST_BYTES = 16 << 20,
    MOST_VALUES = 1 << 18,
    ABANDONED_SECONDS = 24 * 60 * 60,
};

int pt_export_write_json(const char *directory, const char *name, json_t *json,
                         struct pt_error *error)
{
    /* With the default of 17 digits, 1e-05 would become 1.0000000000000001e-5. */
    char *text = pt_json_format(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15), error);
    int status = text ? pt_disk_write(directory, name, text, strlen(text), error) : -1;
    free(text);
    return status;
}

static uint64_t read_hash(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

int pt_receipt_read(struct pt_receipt *receipt, const char *directory, struct pt_error *error)
{
    char path[PATH_MAX], *text = NULL;
    *receipt = (struct pt_receipt){0};
    if (pt_path_format(path, error, "%s/" RECEIPT_FILE, directory) ||
        (pt_path_exists(path) && pt_json_read_text(path, MOST_BYTES, MOST_VALUES, &text, error)))
        return -1;
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *bytes = json_object_get(object, "bytes");
    free(text);
    if (json_integer_value(json_object_get(object, "format")) == RECEIPT_FORMAT)
        *receipt = (struct pt_receipt){
            .step = json_integer_value(json_object_get(object, "step")),
            .run = read_hash(object, "run"),
            .owner = read_hash(object, "owner"),
            .bytes = !bytes                 ? PT_BYTES_UNKNOWN
                     : json_is_false(bytes) ? PT_BYTES_NO
                                            : PT_BYTES_YES,
            .files = json_incref(json_object_get(object, "files")),
        };
    json_decref(object);
    return 0;
}

void pt_receipt_free(struct pt_receipt *receipt)
{
    json_decref(receipt->files);
    receipt->files = NULL;
}

static bool look_up(const char *directory, const char *name, struct stat *status)
{
    char path[PATH_MAX];
    struct pt_error too_long;
    return !pt_path_format(path, &too_long, "%s/%s", directory, name) && !lstat(path, status);
}

/* Lists the files that `directory` has now. */
static int write_receipt(const struct pt_receipt *receipt, const char *directory,
                         struct pt_error *error)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, pt_disk_is_entry, alphasort);
    if (count < 0)
        return pt_disk_fail("read", directory, error);
    json_t *sizes = json_object();
    for (int i = 0; i < count; i++) {
        struct stat status;
        if (look_up(directory, entries[i]->d_name, &status))
            json_object_set_new_nocheck(sizes, entries[i]->d_name, json_integer(status.st_size));
    }
    pt_disk_free_entries(entries, count);
    json_t *object =
        json_pack("{s:i, s:I, s:o, s:o, s:o}", "format", RECEIPT_FORMAT, "step",
                  (json_int_t)receipt->step, "run", json_sprintf("%016" PRIx64, receipt->run),
                  "owner", json_sprintf("%016" PRIx64, receipt->owner), "files", sizes);
    if (receipt->bytes)
        json_object_set_new(object, "bytes", json_boolean(receipt->bytes == PT_BYTES_YES));
    return pt_export_write_json(directory, RECEIPT_FILE, object, error);
}

/* The receipt itself is among them. */
static bool receipt_lists(const struct pt_receipt *receipt, const char *name)
{
    return receipt->files && (json_object_get(receipt->files, name) || !strcmp(name, RECEIPT_FILE));
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* The receipt was written last. */
bool pt_receipt_is_outdated(const struct pt_receipt *receipt, const char *directory)
{
    struct stat own, status;
    if (!look_up(directory, RECEIPT_FILE, &own))
        return true;
    json_t *files = receipt->files;
    for (void *i = json_object_iter(files); i; i = json_object_iter_next(files, i))
        if (look_up(directory, json_object_iter_key(i), &status) &&
            (status.st_size != json_integer_value(json_object_iter_value(i)) ||
             is_later(status.st_mtim, own.st_mtim)))
            return true;
    return false;
}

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
        pt_path_format(receipt, &too_long, "%s/" RECEIPT_FILE, path) || pt_path_exists(receipt) ||
        lstat(path, &status))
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
    struct dirent **entries = NULL;
    struct pt_error ignored;
    int count = scandir(directory->parent, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], doomed[PATH_MAX];
        if (!pt_path_format(path, &ignored, "%s/%s", directory->parent, entries[i]->d_name) &&
            is_abandoned(directory, path) && !name_partial(directory, doomed, &ignored) &&
            !rename(path, doomed))
            pt_disk_remove(doomed, &ignored);
    }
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
    struct dirent **entries = NULL;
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
           !strcmp(name, RECEIPT_FILE);
}

/*
 * Unless `aside` holds a model that is not ours to replace, deletes our own files there and moves
 * the others back. Returns whether that has emptied it.
 */
static bool dissolve(const struct pt_export_directory *directory, const char *aside)
{
    struct dirent **entries = NULL;
    struct pt_receipt earlier;
    struct pt_error ignored;
    if (pt_receipt_read(&earlier, aside, &ignored))
        return false;
    bool ours = !earlier.files || (earlier.owner == directory->receipt.owner &&
                                   earlier.step <= directory->receipt.step &&
                                   !pt_receipt_is_outdated(&earlier, aside));
    int count = scandir(aside, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++)
        ours &= receipt_lists(&earlier, entries[i]->d_name) || !is_of_a_model(entries[i]->d_name);
    for (int i = 0; i < count && ours; i++) {
        const char *name = entries[i]->d_name;
        char from[PATH_MAX], to[PATH_MAX];
        if (pt_path_format(from, &ignored, "%s/%s", aside, name) ||
            pt_path_format(to, &ignored, "%s/%s", directory->path, name))
            continue;
        if (receipt_lists(&earlier, name))
            unlink(from);
        else if (!pt_path_exists(to))
            rename(from, to);
    }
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
    if (write_receipt(&directory->receipt, directory->partial, error) ||
        pt_disk_sync_directory(directory->partial, error))
        return -1;
    int status = replace(directory, tell, error);
    if (status && pt_path_exists(directory->partial))
        pt_error_prefix(error, "the export is complete, but stays in %s", directory->partial);
    return status;
}
