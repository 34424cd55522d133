/* The table of tensors, and moving boxes between files and memory. */
#include "worker/checkpoint/safetensors_set.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/dtype.h"

struct pt_safetensors *pt_safetensors_new(void)
{
    struct pt_safetensors *files = calloc(1, sizeof *files);
    if (!files)
        return NULL;
    files->indices = json_object();
    if (!files->indices) {
        free(files);
        return NULL;
    }
    return files;
}

void pt_safetensors_free(struct pt_safetensors *files)
{
    if (!files)
        return;
    for (int i = 0; i < files->shard_count; i++)
        pt_file_close(&files->shards[i]);
    json_decref(files->indices);
    free(files->shards);
    free(files->entries);
    free(files);
}

int pt_safetensors_close(struct pt_safetensors *files, struct pt_error *error)
{
    int result = files && files->output ? pt_file_sync(&files->shards[0], error) : 0;
    pt_safetensors_free(files);
    return result;
}

int pt_safetensors_add_shard(struct pt_safetensors *files, const char *path, int flags,
                             struct pt_error *error)
{
    struct pt_file *shards = realloc(files->shards, (files->shard_count + 1) * sizeof *shards);
    if (!shards)
        return pt_out_of_memory(error);
    files->shards = shards;
    if (pt_file_open(path, flags, &shards[files->shard_count], error))
        return -1;
    files->shard_count++;
    return 0;
}

int pt_safetensors_add_entry(struct pt_safetensors *files, const struct pt_safetensors_entry *entry,
                             struct pt_error *error)
{
    const char *name = entry->tensor.name;
    int shard = files->shard_count - 1, earlier = pt_safetensors_find(files, name);
    if (earlier >= 0)
        return pt_refuse(error, "tensor %s appears twice, in %s and %s; save the model again", name,
                         files->shards[files->entries[earlier].shard].path,
                         files->shards[shard].path);
    if (files->count == files->capacity) {
        int capacity = 2 * files->capacity + 64;
        struct pt_safetensors_entry *entries = realloc(files->entries, capacity * sizeof *entries);
        if (!entries)
            return pt_out_of_memory(error);
        files->entries = entries;
        files->capacity = capacity;
    }
    if (json_object_set_new(files->indices, name, json_integer(files->count)))
        return pt_out_of_memory(error);
    struct pt_safetensors_entry *added = &files->entries[files->count++];
    *added = *entry;
    added->shard = shard;
    added->tensor.name = json_object_iter_key(json_object_iter_at(files->indices, name));
    return 0;
}

int pt_safetensors_count(const struct pt_safetensors *files)
{
    return files->count;
}

const struct pt_stored_tensor *pt_safetensors_tensor(const struct pt_safetensors *files, int index)
{
    return &files->entries[index].tensor;
}

const struct pt_file *pt_safetensors_file(const struct pt_safetensors *files, int shard)
{
    return shard < files->shard_count ? &files->shards[shard] : NULL;
}

int pt_safetensors_find(const struct pt_safetensors *files, const char *name)
{
    const json_t *index = json_object_get(files->indices, name);
    return index ? (int)json_integer_value(index) : -1;
}

int pt_safetensors_width(const char *type)
{
    if (!strcmp(type, "F32"))
        return 4;
    return !strcmp(type, "BF16") || !strcmp(type, "F16") ? 2 : 0;
}

/* A box, as `count` stretches of a file. */
struct runs {
    const struct pt_file *file;
    int64_t count, elements; /* elements in each */
    int64_t offset, stride;  /* bytes */
    int width;
};

static bool is_within(int64_t first, int64_t length, int64_t size)
{
    return first >= 0 && length >= 0 && length <= size - first;
}

static int locate(const struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                  struct runs *runs, struct pt_error *error)
{
    const struct pt_safetensors_entry *entry = &files->entries[index];
    const struct pt_stored_tensor *tensor = &entry->tensor;
    const struct pt_file *file = &files->shards[entry->shard];
    int width = pt_safetensors_width(entry->type);
    if (!width)
        return pt_refuse(
            error,
            "%s: tensor %s has type %s, not F32, BF16 or F16; use the model's unquantised release",
            file->path, tensor->name, entry->type);
    if (!is_within(box->first_row, box->rows, tensor->rows) ||
        !is_within(box->first_col, box->cols, tensor->cols))
        return pt_refuse(error,
                         "%s: tensor %s is %" PRId64 " x %" PRId64 " and has no box of %" PRId64
                         " x %" PRId64 " at (%" PRId64 ", %" PRId64
                         "); check that config.json belongs to these weights",
                         file->path, tensor->name, tensor->rows, tensor->cols, box->rows, box->cols,
                         box->first_row, box->first_col);
    bool whole_rows = box->cols == tensor->cols;
    *runs = (struct runs){
        .file = file,
        .count = whole_rows ? 1 : box->rows,
        .elements = whole_rows ? box->rows * box->cols : box->cols,
        .offset = entry->offset + (box->first_row * tensor->cols + box->first_col) * width,
        .stride = tensor->cols * width,
        .width = width,
    };
    return 0;
}

static float fp16_to_float(uint16_t half)
{
    uint32_t exponent = half >> 10 & 0x1fU, fraction = half & 0x3ffU;
    float magnitude = (float)fraction * 0x1p-24F; /* if it is subnormal */
    if (exponent) {
        uint32_t bits = (exponent == 0x1f ? 0xffU : exponent + 127 - 15) << 23 | fraction << 13;
        memcpy(&magnitude, &bits, sizeof magnitude);
    }
    return half & 0x8000U ? -magnitude : magnitude;
}

/* Widens 16-bit numbers packed at the start of `values`. Going backwards needs no second buffer. */
static void widen(float *values, int64_t count, bool bf16)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        uint16_t bits;
        memcpy(&bits, (char *)values + 2 * i, sizeof bits);
        values[i] = bf16 ? pt_bf16_to_float(bits) : fp16_to_float(bits);
    }
}

int pt_safetensors_read(struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                        float *values, struct pt_error *error)
{
    struct runs runs;
    if (locate(files, index, box, &runs, error))
        return -1;
    int64_t bytes = runs.elements * runs.width;
    for (int64_t i = 0; i < runs.count; i++)
        if (pt_file_read(runs.file, runs.offset + i * runs.stride, (char *)values + i * bytes,
                         bytes, error))
            return -1;
    if (runs.width == 2)
        widen(values, runs.count * runs.elements, !strcmp(files->entries[index].type, "BF16"));
    return 0;
}

int pt_safetensors_write(struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                         const float *values, struct pt_error *error)
{
    struct runs runs;
    if (locate(files, index, box, &runs, error))
        return -1;
    for (int64_t i = 0; i < runs.count; i++)
        if (pt_file_write(runs.file, runs.offset + i * runs.stride, values + i * runs.elements,
                          runs.elements * runs.width, error))
            return -1;
    return 0;
}
