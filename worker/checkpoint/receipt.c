#include "worker/checkpoint/receipt.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/json_size.h"
#include "worker/checkpoint/disk.h"
#include "worker/checkpoint/export_files.h"

enum { FORMAT = 1, MOST_BYTES = 16 << 20, MOST_VALUES = 1 << 18 };

static uint64_t read_hash(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

int pt_receipt_read(struct pt_receipt *receipt, const char *directory, struct pt_error *error)
{
    char path[PATH_MAX], *text = NULL;
    *receipt = (struct pt_receipt){0};
    if (pt_path_format(path, error, "%s/" PT_RECEIPT_FILE, directory) ||
        (pt_path_exists(path) && pt_json_read_text(path, MOST_BYTES, MOST_VALUES, &text, error)))
        return -1;
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    if (json_integer_value(json_object_get(object, "format")) == FORMAT)
        *receipt = (struct pt_receipt){
            .step = json_integer_value(json_object_get(object, "step")),
            .run = read_hash(object, "run"),
            .owner = read_hash(object, "owner"),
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

int pt_receipt_write(const struct pt_receipt *receipt, const char *directory,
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
        json_pack("{s:i, s:I, s:o, s:o, s:o}", "format", FORMAT, "step", (json_int_t)receipt->step,
                  "run", json_sprintf("%016" PRIx64, receipt->run), "owner",
                  json_sprintf("%016" PRIx64, receipt->owner), "files", sizes);
    if (receipt->bytes)
        json_object_set_new(object, "bytes", json_boolean(receipt->bytes == PT_BYTES_YES));
    return pt_export_write_json(directory, PT_RECEIPT_FILE, object, error);
}

bool pt_receipt_lists(const struct pt_receipt *receipt, const char *name)
{
    return receipt->files &&
           (json_object_get(receipt->files, name) || !strcmp(name, PT_RECEIPT_FILE));
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* The receipt was written last. */
bool pt_receipt_is_outdated(const struct pt_receipt *receipt, const char *directory)
{
    struct stat own, status;
    if (!look_up(directory, PT_RECEIPT_FILE, &own))
        return true;
    json_t *files = receipt->files;
    for (void *i = json_object_iter(files); i; i = json_object_iter_next(files, i))
        if (look_up(directory, json_object_iter_key(i), &status) &&
            (status.st_size != json_integer_value(json_object_iter_value(i)) ||
             is_later(status.st_mtim, own.st_mtim)))
            return true;
    return false;
}
