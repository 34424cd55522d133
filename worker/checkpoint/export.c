#include "worker/checkpoint/export.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/json.h"
#include "common/json_size.h"
#include "common/text.h"
#include "worker/checkpoint/lora.h"

#define RECEIPT_FILE "pentad-export.json"
#define PARTIAL ".partial-"
#define FACTORS_FILE "factors.partial" /* LoRA's, until the export has been made from them */

enum {
    RECEIPT_FORMAT = 1,
    MOST_BYTES = 16 << 20,
    MOST_VALUES = 1 << 18,
    ABANDONED_SECONDS = 24 * 60 * 60,
    DEFAULT_FILE_MEGABYTES = 5000,
    CHUNK_ELEMENTS = 1 << 22, /* read from a checkpoint at a time */
};

/* pentad-export.json: whose export a directory holds, and which files are part of it. */
struct receipt {
    int64_t step;
    uint64_t run, owner; /* see pt_lineage_owner(); 0 if it does not say */
    enum { BYTES_UNKNOWN, BYTES_NO, BYTES_YES } bytes; /* are its tokens */
    json_t *files; /* each one's size, by name; NULL if there is no receipt */
};

struct export_draft {
    const struct pt_export *export;
    struct receipt receipt;                                   /* with no files */
    char parent[PATH_MAX], path[PATH_MAX], partial[PATH_MAX]; /* with no links */
    char factors[PATH_MAX];                                   /* "" without LoRA */
    struct pt_output output;
    struct pt_checkpoint *source; /* unless the optimizer has the weights */
};

static uint64_t read_hash(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

/* Anything that is not a receipt counts as none. The caller releases its `files`. */
static int read_receipt(struct receipt *receipt, const char *directory, struct pt_error *error)
{
    char path[PATH_MAX], *text = NULL;
    *receipt = (struct receipt){0};
    if (pt_path_format(path, error, "%s/" RECEIPT_FILE, directory) ||
        (pt_path_exists(path) && pt_json_read_text(path, MOST_BYTES, MOST_VALUES, &text, error)))
        return -1;
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *bytes = json_object_get(object, "bytes");
    free(text);
    if (json_integer_value(json_object_get(object, "format")) == RECEIPT_FORMAT)
        *receipt = (struct receipt){
            .step = json_integer_value(json_object_get(object, "step")),
            .run = read_hash(object, "run"),
            .owner = read_hash(object, "owner"),
            .bytes = !bytes                 ? BYTES_UNKNOWN
                     : json_is_false(bytes) ? BYTES_NO
                                            : BYTES_YES,
            .files = json_incref(json_object_get(object, "files")),
        };
    json_decref(object);
    return 0;
}

static bool look_up(const char *directory, const char *name, struct stat *status)
{
    char path[PATH_MAX];
    struct pt_error too_long;
    return !pt_path_format(path, &too_long, "%s/%s", directory, name) && !lstat(path, status);
}

/* Lists the files that `directory` has now. */
static int write_receipt(const struct receipt *receipt, const char *directory,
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
        json_object_set_new(object, "bytes", json_boolean(receipt->bytes == BYTES_YES));
    return pt_export_write_json(directory, RECEIPT_FILE, object, error);
}

/* The receipt itself is among them. */
static bool receipt_lists(const struct receipt *receipt, const char *name)
{
    return receipt->files && (json_object_get(receipt->files, name) || !strcmp(name, RECEIPT_FILE));
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Whether any of its files has been written to since. It was itself written last. */
static bool is_outdated(const struct receipt *receipt, const char *directory)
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

bool pt_export_is_own(const char *model, const char *export, const struct pt_manifest *then)
{
    char real_model[PATH_MAX], real_export[PATH_MAX];
    struct receipt receipt;
    struct pt_error unreadable;
    if (!export || !realpath(model, real_model) || !realpath(export, real_export) ||
        strcmp(real_model, real_export) != 0 || read_receipt(&receipt, export, &unreadable))
        return false;
    bool own = then->format == 1 ? !strcmp(then->model_path, real_model)
                                 : receipt.run == then->lineage.run;
    own = own && receipt.files && !is_outdated(&receipt, export);
    json_decref(receipt.files);
    return own;
}

/* An export that does not say is of the first release, in which all could train on text. */
bool pt_export_is_of_bytes(const char *directory)
{
    struct receipt receipt;
    struct pt_error unreadable;
    if (read_receipt(&receipt, directory, &unreadable))
        return false;
    bool bytes = receipt.files && receipt.bytes != BYTES_NO;
    json_decref(receipt.files);
    return bytes;
}

/* Through any links, since it is their target that must be replaced. */
static void resolve(const char *given, char path[PATH_MAX])
{
    if (!realpath(given, path))
        snprintf(path, PATH_MAX, "%s", given);
}

void pt_export_parent(const char *given, char parent[PATH_MAX])
{
    char path[PATH_MAX] = ".";
    if (given)
        resolve(given, path);
    snprintf(parent, PATH_MAX, "%s", dirname(path));
}

static int locate(struct export_draft *draft, struct pt_error *error)
{
    char parent[PATH_MAX], path[PATH_MAX];
    pt_export_parent(draft->export->path, parent);
    resolve(draft->export->path, path);
    if (pt_disk_make_directories(parent, "--export", error))
        return -1;
    if (!realpath(parent, draft->parent))
        return pt_disk_fail("find", parent, error);
    if (pt_path_format(draft->path, error, "%s/%s", draft->parent, basename(path)))
        return -1;
    struct stat inner, outer;
    if (!stat(draft->path, &inner) && !stat(draft->parent, &outer) && inner.st_dev != outer.st_dev)
        return pt_refuse(error,
                         "--export %s is a mount point, which cannot be replaced in one step; name "
                         "a directory inside it",
                         draft->export->path);
    return 0;
}

/* The first half of the token is the owner's. */
static int name_partial(const struct export_draft *draft, char path[PATH_MAX],
                        struct pt_error *error)
{
    uint64_t token;
    if (pt_disk_token(&token, error))
        return -1;
    return pt_path_format(path, error, "%s" PARTIAL "%08" PRIx32 "%08" PRIx32, draft->path,
                          (uint32_t)draft->receipt.owner, (uint32_t)token);
}

/* Another run may still be writing its own, or have left one that is complete. */
static bool is_abandoned(const struct export_draft *draft, const char *path)
{
    size_t length = strlen(draft->path);
    if (strncmp(path, draft->path, length) != 0 ||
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
    return strtoull(token, NULL, 16) >> 32 == (uint32_t)draft->receipt.owner ||
           time(NULL) - status.st_mtime > ABANDONED_SECONDS;
}

/*
 * What killed jobs left. Each is renamed first: should its job still run, that then fails, and
 * cannot commit a directory that is half deleted.
 */
static void sweep(const struct export_draft *draft)
{
    struct dirent **entries = NULL;
    struct pt_error ignored;
    int count = scandir(draft->parent, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], doomed[PATH_MAX];
        if (!pt_path_format(path, &ignored, "%s/%s", draft->parent, entries[i]->d_name) &&
            is_abandoned(draft, path) && !name_partial(draft, doomed, &ignored) &&
            !rename(path, doomed))
            pt_disk_remove(doomed, &ignored);
    }
    pt_disk_free_entries(entries, count);
}

/* Makes the partial directory, with all but the weights and the permissions of what it replaces. */
static int begin(struct export_draft *draft, struct pt_error *error)
{
    if (locate(draft, error))
        return -1;
    sweep(draft);
    if (name_partial(draft, draft->partial, error) ||
        pt_disk_make_directories(draft->partial, "--export", error))
        return -1;
    if (pt_path_is_directory(draft->path))
        pt_disk_copy_permissions(draft->path, draft->partial);
    return pt_origin_export(draft->export->origin, draft->partial, error);
}

/* After that, if no work is at stake: refuses a place that has entries but no export. */
static int check_vacant(const struct export_draft *draft, struct pt_error *error)
{
    struct dirent **entries = NULL;
    struct receipt earlier;
    if (!pt_path_exists(draft->path))
        return 0;
    int count = scandir(draft->path, &entries, pt_disk_is_entry, alphasort);
    if (count < 0)
        return pt_refuse(error, "cannot read %s: %s; give --export a new or empty directory",
                         draft->path, strerror(errno));
    int status = read_receipt(&earlier, draft->path, error);
    for (int i = 0; i < count && !status && !earlier.files; i++)
        if (*entries[i]->d_name != '.')
            status = pt_refuse(error,
                               "--export %s holds %s, and no export; name a new or empty directory",
                               draft->export->path, entries[i]->d_name);
    json_decref(earlier.files);
    pt_disk_free_entries(entries, count);
    return status;
}

/* Deletes the partial directory, if begin() made one. */
static void abandon(const struct export_draft *draft)
{
    struct pt_error ignored;
    if (*draft->partial)
        pt_disk_remove(draft->partial, &ignored);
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
static bool dissolve(const struct export_draft *draft, const char *aside)
{
    struct dirent **entries = NULL;
    struct receipt earlier;
    struct pt_error ignored;
    if (read_receipt(&earlier, aside, &ignored))
        return false;
    bool ours =
        !earlier.files || (earlier.owner == draft->receipt.owner &&
                           earlier.step <= draft->receipt.step && !is_outdated(&earlier, aside));
    int count = scandir(aside, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++)
        ours &= receipt_lists(&earlier, entries[i]->d_name) || !is_of_a_model(entries[i]->d_name);
    for (int i = 0; i < count && ours; i++) {
        const char *name = entries[i]->d_name;
        char from[PATH_MAX], to[PATH_MAX];
        if (pt_path_format(from, &ignored, "%s/%s", aside, name) ||
            pt_path_format(to, &ignored, "%s/%s", draft->path, name))
            continue;
        if (receipt_lists(&earlier, name))
            unlink(from);
        else if (!pt_path_exists(to))
            rename(from, to);
    }
    pt_disk_free_entries(entries, count);
    json_decref(earlier.files);
    return !rmdir(aside);
}

/* Neither NFS nor Lustre can exchange two names, so for a moment there is no export at all. */
static int replace(const struct export_draft *draft, struct pt_error *error)
{
    char aside[PATH_MAX] = "";
    if (pt_path_exists(draft->path) && pt_disk_set_aside(draft->path, aside, error))
        return -1;
    if (rename(draft->partial, draft->path))
        return pt_disk_fail("replace", draft->path, error);
    if (pt_disk_sync_directory(draft->parent, error))
        return -1;
    if (*aside && !dissolve(draft, aside))
        PT_TELL(draft->export->tell, "%s held other output, which is now in %s",
                draft->export->path, aside);
    return 0;
}

static int write_index(const struct pt_output *output, const char *directory,
                       struct pt_error *error)
{
    if (output->file_count == 1)
        return 0;
    json_t *map = json_object();
    for (int i = 0; i < output->file_count; i++) {
        const struct pt_output_file *file = &output->files[i];
        for (int j = file->first; j < file->first + file->count; j++)
            map = pt_json_set(map, output->tensors[j].name,
                              json_string(strrchr(file->path, '/') + 1));
    }
    json_t *index = json_pack("{s:{s:I}, s:o}", "metadata", "total_size", (json_int_t)output->bytes,
                              "weight_map", map);
    return pt_export_write_json(directory, "model.safetensors.index.json", index, error);
}

static struct export_draft describe(const struct pt_export *export,
                                    const struct pt_manifest *manifest, const char *checkpoints)
{
    struct receipt receipt = {
        .step = manifest->position.step,
        .run = manifest->lineage.run,
        .owner = pt_lineage_owner(&manifest->lineage, checkpoints),
    };
    if (manifest->format > 1)
        receipt.bytes = manifest->byte_sources ? BYTES_YES : BYTES_NO;
    return (struct export_draft){.export = export, .receipt = receipt};
}

static int plan_model(struct export_draft *draft, struct pt_error *error)
{
    struct pt_output *output = &draft->output;
    int64_t megabytes = draft->export->file_megabytes;
    if (pt_output_plan(output, &draft->export->origin->model, false,
                       pt_origin_export_dtype(draft->export->origin),
                       (megabytes ? megabytes : DEFAULT_FILE_MEGABYTES) * 1000000, error))
        return -1;
    int count = output->file_count;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], part[32] = "";
        if (count > 1)
            snprintf(part, sizeof part, "-%05d-of-%05d", i + 1, count);
        if (pt_path_format(path, error, "%s/model%s.safetensors", draft->partial, part))
            return -1;
        output->files[i].path = strdup(path);
        if (!output->files[i].path)
            return pt_out_of_memory(error);
    }
    return 0;
}

/* For what the optimizer or a checkpoint holds. */
static int plan(struct export_draft *draft, struct pt_error *error)
{
    const struct pt_model *model = &draft->export->origin->model;
    if (!model->lora.rank)
        return plan_model(draft, error);
    if (pt_path_format(draft->factors, error, "%s/" FACTORS_FILE, draft->partial) ||
        pt_output_plan(&draft->output, model, true, PT_FP32, INT64_MAX, error))
        return -1;
    draft->output.files[0].path = strdup(draft->factors);
    return draft->output.files[0].path ? 0 : pt_out_of_memory(error);
}

static int create_files(const struct export_draft *draft, struct pt_error *error)
{
    return pt_output_create(&draft->output, error)
               ? -1
               : write_index(&draft->output, draft->partial, error);
}

static int create(struct export_draft *draft, struct pt_error *error)
{
    return begin(draft, error) || plan(draft, error) ? -1 : create_files(draft, error);
}

/* With no agreement, this process is alone. */
static bool any_failed(struct pt_agreement *agreement, bool failed, struct pt_error *error)
{
    return agreement ? pt_agree(agreement, failed, error) : failed;
}

/* Turns the file of factors, if there is one, into what the export holds. All ranks merge. */
static int apply_factors(struct export_draft *draft, const struct pt_lineage *lineage,
                         struct pt_agreement *agreement, struct pt_error *error)
{
    const struct pt_origin *origin = draft->export->origin;
    int rank = agreement ? agreement->job->rank : 0,
        world = agreement ? agreement->job->spec.world : 1;
    char base[PATH_MAX];
    bool failed;
    if (!*draft->factors)
        return 0;
    if (origin->merge) {
        memcpy(base, origin->directory, sizeof base);
        failed = plan_model(draft, error) ||
                 (rank == 0 &&
                  (pt_lora_check_base(origin, lineage, error) || create_files(draft, error)));
        failed = any_failed(agreement, failed, error) ||
                 (agreement && pt_broadcast(&agreement->job->rendezvous, "export", "base", base,
                                            sizeof base, error)) ||
                 pt_lora_merge(&draft->output, base, draft->factors, rank, world, error);
        failed = pt_output_close(&draft->output, failed ? -1 : 0, error);
    } else {
        failed = rank == 0 && pt_lora_write_adapter(origin, draft->factors, draft->partial,
                                                    pt_origin_export_dtype(origin), error);
    }
    failed = any_failed(agreement, failed, error);
    if (rank == 0)
        unlink(draft->factors);
    return failed ? -1 : 0;
}

/* Once its files are on disk. If it cannot take its place, it stays complete where it is. */
static int commit(const struct export_draft *draft, struct pt_error *error)
{
    if (write_receipt(&draft->receipt, draft->partial, error) ||
        pt_disk_sync_directory(draft->partial, error))
        return -1;
    if (replace(draft, error)) {
        if (pt_path_exists(draft->partial))
            pt_error_prefix(error, "the export is complete, but stays in %s", draft->partial);
        return -1;
    }
    PT_TELL(draft->export->tell, "exported the %s after step %lld to %s",
            pt_origin_exports_model(draft->export->origin) ? "weights" : "adapter",
            (long long)draft->receipt.step, draft->export->path);
    return 0;
}

/* It would be set aside with the rest, or be in the way of a job that is requeued. */
static int check_outside(const struct export_draft *draft, const char *option, const char *given,
                         struct pt_error *error)
{
    const char *export = draft->path;
    char path[PATH_MAX];
    if (!given)
        return 0;
    if (pt_disk_resolve(given, path, error))
        return -1;
    size_t length = strlen(export);
    if (strncmp(path, export, length) != 0 || (path[length] && path[length] != '/'))
        return 0;
    return pt_refuse(error, "%s %s lies in --export %s; give the export a directory of its own",
                     option, given, draft->export->path);
}

/* Before any work is done for it. */
static int check(struct export_draft *draft, bool again, struct pt_error *error)
{
    const struct pt_export *export = draft->export;
    pt_export_parent(export->path, draft->parent);
    double free = pt_disk_volume(draft->parent).free,
           needed = pt_origin_export_bytes(export->origin);
    if (needed > free)
        return pt_refuse(error,
                         "the export takes %s, and there is room for %s at %s; free some space, or "
                         "name another --export",
                         pt_disk_amount(needed).text, pt_disk_amount(free).text, export->path);
    bool failed = begin(draft, error) ||
                  check_outside(draft, "--checkpoint", export->checkpoints, error) ||
                  check_outside(draft, "--metrics", export->metrics, error) ||
                  check_outside(draft, "--tensorboard", export->events, error) ||
                  (!again && check_vacant(draft, error));
    abandon(draft);
    return failed ? -1 : 0;
}

int pt_export_check(const struct pt_export *export, const struct pt_manifest *now, bool again,
                    struct pt_error *error)
{
    struct export_draft draft = describe(export, now, export->checkpoints);
    return check(&draft, again && pt_path_is_directory(export->path), error);
}

int pt_export_trained(const struct pt_export *export, const struct pt_manifest *now,
                      const struct pt_optimizer *optimizer, struct pt_agreement *agreement,
                      struct pt_error *error)
{
    bool first = agreement->job->rank == 0;
    struct export_draft draft = describe(export, now, export->checkpoints);
    bool failed = pt_agree(agreement, first && create(&draft, error), error) ||
                  pt_broadcast(&agreement->job->rendezvous, "export", "path", draft.partial,
                               PATH_MAX, error) ||
                  (!first && plan(&draft, error)) ||
                  pt_output_write_owned(&draft.output, optimizer->replica, optimizer, error);
    if (pt_agree(agreement, pt_output_close(&draft.output, failed ? -1 : 0, error), error) ||
        apply_factors(&draft, &now->lineage, agreement, error)) {
        if (first)
            abandon(&draft);
        return -1;
    }
    return pt_agree(agreement, first && commit(&draft, error), error);
}

static int transfer_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct export_draft *draft = context;
    struct pt_shape shape = tensor.shape;
    int64_t rows = pt_min(pt_max(CHUNK_ELEMENTS / shape.cols, 1), shape.rows);
    float *values = malloc(rows * shape.cols * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool failed = false;
    for (int64_t first = 0; first < shape.rows && !failed; first += rows) {
        struct pt_segment piece = {.tensor = tensor,
                                   .first_row = first,
                                   .rows = pt_min(rows, shape.rows - first),
                                   .cols = shape.cols};
        failed = pt_checkpoint_read(draft->source, &piece, values, error) ||
                 pt_output_write(&draft->output, &piece, values, error);
    }
    free(values);
    return failed ? -1 : 0;
}

int pt_export_checkpoint(const struct pt_export *export, struct pt_checkpoint *checkpoint,
                         struct pt_error *error)
{
    char above[PATH_MAX];
    if (pt_path_format(above, error, "%s/..", checkpoint->path))
        return -1;
    struct export_draft draft = describe(export, &checkpoint->manifest, above);
    draft.source = checkpoint;
    checkpoint->reading = PT_STATE_MASTER;
    bool failed = check(&draft, false, error) || create(&draft, error) ||
                  pt_checkpoint_each(checkpoint, transfer_tensor, &draft, error);
    if (!pt_output_close(&draft.output, failed ? -1 : 0, error) &&
        !apply_factors(&draft, &checkpoint->manifest.lineage, NULL, error))
        return commit(&draft, error);
    abandon(&draft);
    return -1;
}
