/*
 * A file is a 64-bit length, a JSON header of that length, and then the tensors, at offsets that
 * the header counts from its own end. A header that is read is not trusted at all. One that is
 * written follows from the list of tensors, so that many ranks derive the same.
 */
#include "worker/checkpoint/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/dtype.h"
#include "common/json_size.h"
#include "common/text.h"

#define FETCH_AGAIN "download or copy it again"

/* Keeps every sum and product of offsets far from overflow. */
#define MAX_BYTES ((int64_t)1 << 56)

#define VERSION_KEY "pentad_format"

enum {
    FORMAT_VERSION = 1,
    PREFIX_BYTES = 8, /* bytes before the header */
    DATA_ALIGNMENT = 64,
};

struct tensor_entry {
    struct pt_stored_tensor tensor;
    char type[16];  /* as the header spells it */
    int shard;      /* an index into `shards` */
    int64_t offset; /* bytes from the start of the file */
};

struct pt_safetensors {
    struct pt_file *shards;
    struct tensor_entry *entries;
    int shard_count, count, capacity;
    json_t *indices; /* name to index, as a hash table; it owns the entries' names */
    bool output;
};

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

int pt_safetensors_close(struct pt_safetensors *files, struct pt_error *error)
{
    if (!files)
        return 0;
    int result = files->output ? pt_file_sync(&files->shards[0], error) : 0;
    for (int i = 0; i < files->shard_count; i++)
        pt_file_close(&files->shards[i]);
    json_decref(files->indices);
    free(files->shards);
    free(files->entries);
    free(files);
    return result;
}

/* It becomes the last shard. `flags` are open(2)'s. */
static int add_shard(struct pt_safetensors *files, const char *path, int flags,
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

/* Adds a tensor of the last shard, and copies its name. */
static int add_entry(struct pt_safetensors *files, const struct tensor_entry *entry,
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
        struct tensor_entry *entries = realloc(files->entries, capacity * sizeof *entries);
        if (!entries)
            return pt_out_of_memory(error);
        files->entries = entries;
        files->capacity = capacity;
    }
    if (json_object_set_new(files->indices, name, json_integer(files->count)))
        return pt_out_of_memory(error);
    struct tensor_entry *added = &files->entries[files->count++];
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

struct pt_raw_tensor pt_safetensors_raw(const struct pt_safetensors *files, int index)
{
    const struct tensor_entry *entry = &files->entries[index];
    return (struct pt_raw_tensor){entry->type, &files->shards[entry->shard], entry->offset};
}

/* Bytes per element of a type that we know, else 0. */
static int type_width(const char *type)
{
    if (!strcmp(type, "U8") || !strcmp(type, "F8_E4M3") || !strcmp(type, "F8_E8M0"))
        return 1;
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
    const struct tensor_entry *entry = &files->entries[index];
    const struct pt_stored_tensor *tensor = &entry->tensor;
    const struct pt_file *file = &files->shards[entry->shard];
    int width = type_width(entry->type);
    if (width < 2)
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

static int write_bf16(const struct pt_file *file, int64_t offset, const float *values,
                      int64_t count, struct pt_error *error)
{
    uint16_t rounded[1 << 15];
    for (int64_t first = 0; first < count; first += PT_COUNT(rounded)) {
        int64_t length = pt_min(count - first, PT_COUNT(rounded));
        for (int64_t i = 0; i < length; i++)
            rounded[i] = pt_bf16_from_float(values[first + i]);
        if (pt_file_write(file, offset + 2 * first, rounded, 2 * length, error))
            return -1;
    }
    return 0;
}

int pt_safetensors_write(struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                         const float *values, struct pt_error *error)
{
    struct runs runs;
    if (locate(files, index, box, &runs, error))
        return -1;
    for (int64_t i = 0; i < runs.count; i++) {
        int64_t offset = runs.offset + i * runs.stride;
        const float *run = values + i * runs.elements;
        if (runs.width == 2
                ? write_bf16(runs.file, offset, run, runs.elements, error)
                : pt_file_write(runs.file, offset, run, runs.elements * runs.width, error))
            return -1;
    }
    return 0;
}

struct byte_range {
    int64_t begin, end; /* bytes after the header */
};

static bool read_count(const json_t *value, int64_t *count)
{
    *count = json_integer_value(value);
    return json_is_integer(value) && *count >= 0 && *count <= MAX_BYTES;
}

static bool read_shape(const json_t *shape, struct pt_stored_tensor *tensor)
{
    tensor->dimensions = (int)json_array_size(shape);
    tensor->rows = tensor->cols = 1;
    for (int i = 0; i < tensor->dimensions; i++) {
        tensor->rows *= tensor->cols;
        if (!read_count(json_array_get(shape, (size_t)i), &tensor->cols) ||
            tensor->cols > MAX_BYTES / pt_max(tensor->rows, 1))
            return false;
    }
    return json_is_array(shape);
}

/* Returns what is wrong with a tensor's description, or NULL. */
static const char *read_entry(const json_t *description, struct tensor_entry *entry,
                              struct byte_range *span)
{
    const char *type = json_string_value(json_object_get(description, "dtype"));
    const json_t *offsets = json_object_get(description, "data_offsets");
    if (!type)
        return "no dtype";
    snprintf(entry->type, sizeof entry->type, "%s", type);
    if (!read_shape(json_object_get(description, "shape"), &entry->tensor))
        return "an invalid shape";
    if (json_array_size(offsets) != 2 || !read_count(json_array_get(offsets, 0), &span->begin) ||
        !read_count(json_array_get(offsets, 1), &span->end) || span->end < span->begin)
        return "invalid data_offsets";
    int width = type_width(type);
    if (width && entry->tensor.rows * entry->tensor.cols * width != span->end - span->begin)
        return "data_offsets that do not match its shape";
    return NULL;
}

static int compare_spans(const void *first, const void *second)
{
    const struct byte_range *a = first, *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* The format has the tensors fill the rest of the file exactly. */
static int check_coverage(const struct pt_file *file, int64_t start, struct byte_range *spans,
                          size_t count, struct pt_error *error)
{
    qsort(spans, count, sizeof *spans, compare_spans);
    int64_t end = start;
    for (size_t i = 0; i < count; i++) {
        if (start + spans[i].begin != end)
            return pt_refuse(error,
                             "%s is damaged: its tensors overlap or leave a gap at byte %" PRId64
                             "; " FETCH_AGAIN,
                             file->path, end);
        end = start + spans[i].end;
    }
    if (end != file->size)
        return pt_refuse(error,
                         "%s is %s: it has %" PRId64 " bytes, and its header describes %" PRId64
                         "; " FETCH_AGAIN,
                         file->path, file->size < end ? "truncated" : "damaged", file->size, end);
    return 0;
}

static int check_version(const struct pt_file *file, const json_t *header, struct pt_error *error)
{
    const json_t *metadata = json_object_get(header, "__metadata__");
    const char *text = json_string_value(json_object_get(metadata, VERSION_KEY));
    int64_t version;
    if (text && !pt_parse_integer(text, 1, FORMAT_VERSION, &version))
        return pt_refuse(error,
                         "%s is in pentad's format %.20s, and we read up to %d; upgrade pentad",
                         file->path, text, FORMAT_VERSION);
    return 0;
}

static int add_tensors(struct pt_safetensors *files, json_t *header, int64_t start,
                       struct byte_range *spans, struct pt_error *error)
{
    const struct pt_file *file = &files->shards[files->shard_count - 1];
    size_t count = 0;
    for (void *i = json_object_iter(header); i; i = json_object_iter_next(header, i)) {
        struct tensor_entry entry = {.tensor.name = json_object_iter_key(i)};
        if (!strcmp(entry.tensor.name, "__metadata__"))
            continue;
        const char *fault = read_entry(json_object_iter_value(i), &entry, &spans[count]);
        if (fault)
            return pt_refuse(error, "%s is damaged: tensor %s has %s; " FETCH_AGAIN, file->path,
                             entry.tensor.name, fault);
        entry.offset = start + spans[count++].begin;
        if (add_entry(files, &entry, error))
            return -1;
    }
    return check_coverage(file, start, spans, count, error);
}

static int read_length(const struct pt_file *file, int64_t *length, struct pt_error *error)
{
    char start[PREFIX_BYTES + 1];
    if (file->size < (int64_t)sizeof start)
        return pt_refuse(error, "%s is truncated: it has only %" PRId64 " bytes; " FETCH_AGAIN,
                         file->path, file->size);
    if (pt_file_read(file, 0, start, sizeof start, error))
        return -1;
    memcpy(length, start, sizeof *length);
    if (start[PREFIX_BYTES] != '{' || *length < 2)
        return pt_refuse(error, "%s is not a safetensors file; convert it, or " FETCH_AGAIN,
                         file->path);
    if (*length > file->size - PREFIX_BYTES)
        return pt_refuse(error,
                         "%s is truncated: it has %" PRId64
                         " bytes, and its header alone takes %" PRId64 "; " FETCH_AGAIN,
                         file->path, file->size, *length);
    if (*length > PT_SAFETENSORS_MAX_HEADER)
        return pt_refuse(error,
                         "%s has a header of %" PRId64
                         " bytes, over the format's limit of %d; " FETCH_AGAIN,
                         file->path, *length, PT_SAFETENSORS_MAX_HEADER);
    return 0;
}

static int parse_header(const struct pt_file *file, int64_t length, json_t **header,
                        struct pt_error *error)
{
    char *text = malloc((size_t)length);
    if (!text)
        return pt_out_of_memory(error);
    int result = pt_file_read(file, PREFIX_BYTES, text, length, error);
    if (!result)
        result =
            pt_json_check_size(file->path, text, (size_t)length, PT_SAFETENSORS_MAX_VALUES, error);
    if (!result) {
        json_error_t problem;
        *header = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &problem);
        if (!*header)
            result = pt_refuse(error, "%s has a damaged header: %s; " FETCH_AGAIN, file->path,
                               problem.text);
    }
    free(text);
    return result;
}

int pt_safetensors_load_shard(struct pt_safetensors *files, const char *path,
                              struct pt_error *error)
{
    if (add_shard(files, path, O_RDONLY, error))
        return -1;
    const struct pt_file *file = &files->shards[files->shard_count - 1];
    int64_t length;
    json_t *header;
    if (read_length(file, &length, error) || parse_header(file, length, &header, error))
        return -1;
    struct byte_range *spans = calloc(json_object_size(header) + 1, sizeof *spans);
    int result = spans ? check_version(file, header, error) : pt_out_of_memory(error);
    if (!result)
        result = add_tensors(files, header, PREFIX_BYTES + length, spans, error);
    free(spans);
    json_decref(header);
    return result;
}

/* Leaves out the modules that torch.compile, DDP, activation checkpointing and FSDP put in. */
static void unwrap(char *bare, const char *name)
{
    static const char *const wrappers[] = {"_orig_mod.", "module.", "_checkpoint_wrapped_module.",
                                           "_fsdp_wrapped_module."};
    for (size_t length; *name; name += length) {
        length = strcspn(name, ".");
        length += name[length] == '.';
        bool wrapper = false;
        for (int i = 0; i < PT_COUNT(wrappers); i++)
            wrapper |= !strncmp(name, wrappers[i], strlen(wrappers[i]));
        if (!wrapper) {
            memcpy(bare, name, length);
            bare += length;
        }
    }
    *bare = '\0';
}

int pt_safetensors_unwrap_names(struct pt_safetensors *files, struct pt_error *error)
{
    for (int i = 0; i < files->count; i++) {
        const char *name = files->entries[i].tensor.name;
        char *bare = malloc(strlen(name) + 1);
        if (!bare)
            return pt_out_of_memory(error);
        unwrap(bare, name);
        bool failed = pt_safetensors_find(files, bare) < 0 &&
                      json_object_set_new(files->indices, bare, json_integer(i));
        free(bare);
        if (failed)
            return pt_out_of_memory(error);
    }
    return 0;
}

/* The bytes of a file up to its first tensor. */
struct preamble {
    char *bytes;
    int64_t size;
};

static json_t *describe_shape(const struct pt_stored_tensor *tensor)
{
    if (tensor->dimensions == 3)
        return json_pack("[III]", (json_int_t)tensor->matrices,
                         (json_int_t)(tensor->rows / tensor->matrices), (json_int_t)tensor->cols);
    if (tensor->dimensions == 2)
        return json_pack("[II]", (json_int_t)tensor->rows, (json_int_t)tensor->cols);
    return tensor->dimensions ? json_pack("[I]", (json_int_t)tensor->cols) : json_array();
}

static json_t *describe_tensors(const struct pt_stored_tensor *tensors, int count)
{
    char version[16];
    snprintf(version, sizeof version, "%d", FORMAT_VERSION);
    /* Transformers insists on "format". */
    json_t *header = json_pack("{s{ssss}}", "__metadata__", "format", "pt", VERSION_KEY, version);
    json_int_t begin = 0;
    for (int i = 0; i < count; i++) {
        json_int_t end = begin + pt_stored_tensor_bytes(&tensors[i]);
        json_t *description =
            json_pack("{sssos[II]}", "dtype", tensors[i].bf16 ? "BF16" : "F32", "shape",
                      describe_shape(&tensors[i]), "data_offsets", begin, end);
        if (json_object_set_new(header, tensors[i].name, description)) {
            json_decref(header);
            return NULL;
        }
        begin = end;
    }
    return header;
}

static int build_preamble(const struct pt_stored_tensor *tensors, int count,
                          struct preamble *preamble, struct pt_error *error)
{
    json_t *header = describe_tensors(tensors, count);
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    preamble->size = pt_round_up(PREFIX_BYTES + (int64_t)length, DATA_ALIGNMENT);
    preamble->bytes = length ? malloc((size_t)preamble->size) : NULL;
    if (preamble->bytes) {
        int64_t padded = preamble->size - PREFIX_BYTES;
        memcpy(preamble->bytes, &padded, sizeof padded);
        memset(preamble->bytes + PREFIX_BYTES, ' ', (size_t)padded);
        json_dumpb(header, preamble->bytes + PREFIX_BYTES, length, JSON_COMPACT);
    }
    json_decref(header);
    return preamble->bytes ? 0 : pt_out_of_memory(error);
}

/* The fields must give the whole shape. */
static bool has_plain_shape(const struct pt_stored_tensor *tensor)
{
    if (tensor->dimensions == 3 && (tensor->matrices < 1 || tensor->rows % tensor->matrices))
        return false;
    if (tensor->dimensions == 2 || tensor->dimensions == 3)
        return tensor->rows >= 0 && tensor->cols >= 0;
    if (tensor->dimensions == 1)
        return tensor->rows == 1 && tensor->cols >= 0;
    return tensor->dimensions == 0 && tensor->rows == 1 && tensor->cols == 1;
}

/* `offset` goes in as the start of the data, and comes out as the size of the file. */
static int add_entries(struct pt_safetensors *files, const struct pt_stored_tensor *tensors,
                       int count, int64_t *offset, struct pt_error *error)
{
    for (int i = 0; i < count; i++) {
        struct tensor_entry entry = {.tensor = tensors[i], .offset = *offset};
        snprintf(entry.type, sizeof entry.type, "%s", tensors[i].bf16 ? "BF16" : "F32");
        if (add_entry(files, &entry, error))
            return -1;
        *offset += pt_stored_tensor_bytes(&tensors[i]);
    }
    return 0;
}

static int start_file(struct pt_file *file, const struct preamble *preamble, int64_t size,
                      struct pt_error *error)
{
    if (pt_file_write(file, 0, preamble->bytes, preamble->size, error))
        return -1;
    if (ftruncate(file->descriptor, size))
        return pt_fail(error, "cannot extend %s: %s", file->path, strerror(errno));
    file->size = size;
    /* Over NFS, other nodes see nothing until it is flushed. */
    return pt_file_sync(file, error);
}

static int join_file(const struct pt_file *file, const struct preamble *preamble, int64_t size,
                     struct pt_error *error)
{
    char *found = calloc((size_t)preamble->size, 1);
    if (!found)
        return pt_out_of_memory(error);
    int result = file->size == size ? pt_file_read(file, 0, found, preamble->size, error) : 0;
    if (!result && memcmp(found, preamble->bytes, (size_t)preamble->size) != 0)
        result = pt_refuse(error,
                           "%s is not the file that this job created; write to a file system "
                           "that all nodes share, and to a path that no other job uses",
                           file->path);
    free(found);
    /*
     * Unless a file has a lock, Linux's NFS client widens a write to the whole of a cached page,
     * and so would undo what another node has written there. Where locks fail, so be it.
     */
    struct flock shared = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};
    fcntl(file->descriptor, F_OFD_SETLK, &shared);
    return result;
}

static int prepare(struct pt_safetensors *files, const char *path,
                   const struct pt_stored_tensor *tensors, int count, bool create,
                   struct pt_error *error)
{
    struct preamble preamble;
    if (build_preamble(tensors, count, &preamble, error))
        return -1;
    int64_t size = preamble.size;
    int flags = create ? O_RDWR | O_CREAT | O_TRUNC : O_RDWR, result = -1;
    if (!add_shard(files, path, flags, error) && !add_entries(files, tensors, count, &size, error))
        result = create ? start_file(files->shards, &preamble, size, error)
                        : join_file(files->shards, &preamble, size, error);
    free(preamble.bytes);
    return result;
}

int pt_safetensors_open_output(const char *path, const struct pt_stored_tensor *tensors, int count,
                               bool create, struct pt_safetensors **files, struct pt_error *error)
{
    *files = NULL;
    for (int i = 0; i < count; i++)
        if (!has_plain_shape(&tensors[i]))
            return pt_fail(error, "cannot write tensor %s: not a scalar, a vector or a matrix",
                           tensors[i].name);
    struct pt_safetensors *output = pt_safetensors_new();
    if (!output)
        return pt_out_of_memory(error);
    if (prepare(output, path, tensors, count, create, error)) {
        pt_safetensors_close(output, error);
        return -1;
    }
    output->output = true;
    *files = output;
    return 0;
}
