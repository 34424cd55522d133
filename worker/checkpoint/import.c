#include "worker/checkpoint/import.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define MERGE_ADAPTER "merge it with PEFT's merge_and_unload, and save that in a new directory"

enum { COMPARED_AT_ONCE = 1 << 20 }; /* elements */

static const struct pt_canonical embedding = {.name = "embedding"}, head = {.name = "head"};

static int find_name(const struct pt_import *import, const struct pt_storage *storage)
{
    int index = pt_safetensors_find(import->files, storage->name);
    if (index < 0)
        index = pt_safetensors_find(import->files, storage->name + storage->prefix_length);
    return index;
}

/* The tensor's index and how it is stored there; or -1, and how it usually is. */
static int find(const struct pt_import *import, struct pt_canonical tensor,
                struct pt_storage *storage)
{
    *storage = pt_usual_storage_of(import->model, tensor);
    int index = find_name(import, storage);
    if (index < 0) {
        struct pt_storage fused = pt_fused_storage_of(import->model, tensor);
        index = find_name(import, &fused);
        if (index >= 0)
            *storage = fused;
    }
    if (index < 0 && import->model->quantization.method == PT_MXFP4 && storage->stacked &&
        storage->transposed && storage->dimensions == 3) {
        struct pt_storage packed = pt_mxfp4_storage(*storage);
        index = find_name(import, &packed);
        if (index >= 0)
            *storage = packed;
    }
    /* Of two tied tensors, a writer may keep either. */
    if (index < 0 && import->model->tied && !strcmp(tensor.name, embedding.name))
        index = pt_safetensors_find(import->files, pt_usual_storage_of(import->model, head).name);
    return index;
}

struct audit {
    struct pt_import *import;
    bool *used; /* for each stored tensor */
};

static int refuse_missing(const struct pt_import *import, const struct pt_storage *storage,
                          struct pt_error *error)
{
    for (int i = 0; i < pt_safetensors_count(import->files); i++) {
        const char *name = pt_safetensors_tensor(import->files, i)->name;
        if (pt_ends_with(name, storage->name))
            return pt_refuse(error,
                             "the weights in %s have %.120s for %s, so they were saved from a "
                             "module around the model; call save_pretrained on the model itself",
                             import->directory, name, storage->name);
    }
    return pt_refuse(
        error,
        "the weights in %s have no %s, which its config.json calls for; use the config "
        "that they were saved with",
        import->directory, storage->name);
}

static int check_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    const struct audit *audit = context;
    struct pt_import *import = audit->import;
    struct pt_storage storage;
    int index = find(import, tensor, &storage);
    if (index < 0)
        return refuse_missing(import, &storage, error);
    struct pt_saved_weight weight =
        pt_saved_weight_of(import->files, index, &storage, &import->model->quantization);
    if (pt_saved_weight_check(&weight, import->directory, error))
        return -1;
    audit->used[index] = true;
    if (weight.quantization.method) {
        audit->used[weight.scales] = true;
        import->widened = weight.quantization.method == PT_MXFP4 ? "MXFP4" : "fp8";
    }
    return 0;
}

static bool is_prediction_layer(const struct pt_model *model, const char *name)
{
    const char *number = strstr(name, "layers.");
    long layer = number ? strtol(number + strlen("layers."), NULL, 10) : -1;
    return layer >= model->layers && layer < model->layers + model->prediction_layers;
}

/*
 * Constants that older files hold and transformers computes anew, the copy of a tied head, shared
 * experts of no width, and the layers that we do not train.
 */
static bool is_inert(const struct pt_import *import, int index)
{
    static const char *const suffixes[] = {".attn.bias", ".attn.masked_bias",
                                           "rotary_emb.inv_freq"};
    const struct pt_stored_tensor *stored = pt_safetensors_tensor(import->files, index);
    bool empty = !stored->rows || !stored->cols;
    if ((empty && strstr(stored->name, ".shared_experts.")) ||
        is_prediction_layer(import->model, stored->name))
        return true;
    for (int i = 0; i < PT_COUNT(suffixes); i++)
        if (pt_ends_with(stored->name, suffixes[i]))
            return true;
    struct pt_storage storage;
    return index == find(import, head, &storage);
}

static int check_unused(const struct audit *audit, struct pt_error *error)
{
    const struct pt_import *import = audit->import;
    int count = 0, first = 0;
    for (int i = 0; i < pt_safetensors_count(import->files); i++)
        if (!audit->used[i] && !is_inert(import, i) && count++ == 0)
            first = i;
    if (!count)
        return 0;
    return pt_refuse(
        error,
        "the config.json of %s has no place for %d of its tensors, such as %.120s, and "
        "without them it is another model; use the config that they were saved with, "
        "or if this is it, another stack",
        import->directory, count, pt_safetensors_tensor(import->files, first)->name);
}

/* Says what such weights are, where the audit could only name a tensor that is missing or spare. */
static int check_kind(const struct pt_import *import, struct pt_error *error)
{
    static const char adapter[] = "an adapter's weights; " MERGE_ADAPTER;
    static const char quantised[] =
        "quantised weights that no quantization_config of fp8 blocks or mxfp4 describes; use the "
        "config that they were saved with, or the model's unquantised release";
    static const char task[] = "a head for another task, which pentad-train would lose; use the "
                               "language model that it was made from";
    static const struct {
        const char *part, *meaning;
    } signs[] = {
        {".lora_", adapter},          {".base_layer.", adapter},     {".qweight", quantised},
        {".weight_scale", quantised}, {".weight_packed", quantised}, {".absmax", quantised},
        {"_proj_scale", quantised},   {"_proj_blocks", quantised},   {".SCB", quantised},
        {"score.weight", task},       {"v_head.summary.", task},
    };
    for (int i = 0; i < pt_safetensors_count(import->files); i++) {
        const char *name = pt_safetensors_tensor(import->files, i)->name;
        if (pt_quantization_explains(&import->model->quantization, name) ||
            is_prediction_layer(import->model, name))
            continue;
        for (int j = 0; j < PT_COUNT(signs); j++)
            if (strstr(name, signs[j].part))
                return pt_refuse(error, "%.120s shows that %s holds %s", name, import->directory,
                                 signs[j].meaning);
    }
    return 0;
}

/* transformers applies an adapter that lies beside the weights. */
static int check_no_adapter(const char *directory, struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/adapter_config.json", directory))
        return -1;
    if (pt_path_exists(path))
        return pt_refuse(error, "%s shows that the model has an adapter; " MERGE_ADAPTER, path);
    return 0;
}

static int open_files(struct pt_import *import, const struct pt_model *model, const char *directory,
                      struct pt_error *error)
{
    *import = (struct pt_import){.model = model, .directory = directory};
    if (check_no_adapter(directory, error))
        return -1;
    return pt_safetensors_open(directory, &import->files, error);
}

int pt_import_open(struct pt_import *import, const struct pt_model *model, const char *directory,
                   struct pt_error *error)
{
    if (open_files(import, model, directory, error) || check_kind(import, error))
        return -1;
    struct audit audit = {import, calloc(pt_safetensors_count(import->files) + 1, sizeof(bool))};
    if (!audit.used)
        return pt_out_of_memory(error);
    bool failed =
        pt_canonical_each(model, check_tensor, &audit, error) || check_unused(&audit, error);
    free(audit.used);
    return failed ? -1 : 0;
}

void pt_import_close(struct pt_import *import)
{
    struct pt_error none; /* only files that were written can fail to close */
    pt_safetensors_close(import->files, &none);
    import->files = NULL;
}

static int compare(struct pt_safetensors *files, int first, int second, bool *differ,
                   struct pt_error *error)
{
    const struct pt_stored_tensor *a = pt_safetensors_tensor(files, first);
    const struct pt_stored_tensor *b = pt_safetensors_tensor(files, second);
    *differ = a->rows != b->rows || a->cols != b->cols;
    if (*differ || !a->cols)
        return 0;
    int64_t rows = pt_max(COMPARED_AT_ONCE / a->cols, 1), size = rows * a->cols;
    float *values = malloc(2 * size * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool failed = false;
    for (int64_t row = 0; row < a->rows && !failed && !*differ; row += rows) {
        struct pt_stored_box box = {row, pt_min(rows, a->rows - row), 0, a->cols};
        failed = pt_safetensors_read(files, first, &box, values, error) ||
                 pt_safetensors_read(files, second, &box, values + size, error);
        *differ =
            !failed && memcmp(values, values + size, box.rows * box.cols * sizeof *values) != 0;
    }
    free(values);
    return failed ? -1 : 0;
}

int pt_import_has_own_head(const struct pt_model *model, const char *directory, bool *own,
                           struct pt_error *error)
{
    *own = false;
    if (!model->tied)
        return 0;
    struct pt_import import;
    if (open_files(&import, model, directory, error))
        return -1;
    struct pt_storage storage;
    int first = find(&import, embedding, &storage);
    int second = find(&import, head, &storage);
    int status =
        second >= 0 && second != first ? compare(import.files, first, second, own, error) : 0;
    pt_import_close(&import);
    return status;
}

int pt_imported_weights(void *import, const struct pt_segment *piece, float *values,
                        struct pt_error *error)
{
    const struct pt_import *from = import;
    struct pt_storage storage;
    int index = find(from, piece->tensor, &storage);
    struct pt_saved_weight weight =
        pt_saved_weight_of(from->files, index, &storage, &from->model->quantization);
    return pt_storage_read(&weight, piece, values, error);
}
