/* Safetensors files: reading a model's weights, and writing one file from many ranks. */
#ifndef PENTAD_WORKER_CHECKPOINT_SAFETENSORS_H
#define PENTAD_WORKER_CHECKPOINT_SAFETENSORS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/file.h"

enum {
    PT_SAFETENSORS_MAX_HEADER = 100000000, /* the reference implementation's limit */
    PT_SAFETENSORS_MAX_VALUES = 1 << 20,   /* in a header or an index; a matrix takes eight */
};

struct pt_stored_tensor {
    const char *name;
    int64_t rows, cols; /* the last dimension is `cols`; the product of the others is `rows` */
    int dimensions;
    int64_t matrices; /* in writing three dimensions: the first */
    bool bf16;        /* in writing: it is rounded to that, and otherwise fp32 */
};

static inline int64_t pt_stored_tensor_bytes(const struct pt_stored_tensor *tensor)
{
    return tensor->rows * tensor->cols * (tensor->bf16 ? 2 : 4);
}

/* A rectangle of a stored tensor, as it lies in the file. */
struct pt_stored_box {
    int64_t first_row, rows, first_col, cols;
};

struct pt_safetensors;

/*
 * Opens a file, or a Hugging Face directory with model.safetensors or model.safetensors.index.json.
 * Checks every header against its file's size.
 */
int pt_safetensors_open(const char *path, struct pt_safetensors **files, struct pt_error *error);

/* The steps of that: an empty set (NULL if memory is short), each file, and then the bare names. */
struct pt_safetensors *pt_safetensors_new(void);
int pt_safetensors_load_shard(struct pt_safetensors *files, const char *path,
                              struct pt_error *error);
int pt_safetensors_unwrap_names(struct pt_safetensors *files, struct pt_error *error);

/*
 * Opens `path` to write the tensors listed, which must outlive it. Every writer gives the same
 * list. The one that passes `create` makes the file, and has returned before the others start.
 */
int pt_safetensors_open_output(const char *path, const struct pt_stored_tensor *tensors, int count,
                               bool create, struct pt_safetensors **files, struct pt_error *error);

/* Fails if what was written could not be stored. Takes NULL. */
int pt_safetensors_close(struct pt_safetensors *files, struct pt_error *error);

int pt_safetensors_count(const struct pt_safetensors *files);
const struct pt_stored_tensor *pt_safetensors_tensor(const struct pt_safetensors *files, int index);

/* The files that hold them, from 0 on; NULL after the last. */
const struct pt_file *pt_safetensors_file(const struct pt_safetensors *files, int shard);

/*
 * The index of a tensor, or -1. The name may leave out what PyTorch's wrappers add, such as
 * "_orig_mod.". Tensors being written keep the indices of their list.
 */
int pt_safetensors_find(const struct pt_safetensors *files, const char *name);

/* For a caller that decodes U8, F8_E4M3 or F8_E8M0 itself. Those have a byte for each element. */
struct pt_raw_tensor {
    const char *type; /* as the header spells it */
    const struct pt_file *file;
    int64_t offset;
};

struct pt_raw_tensor pt_safetensors_raw(const struct pt_safetensors *files, int index);

/* `values` is the box, row by row with no gaps. Reading converts from F32, BF16 or F16. */
int pt_safetensors_read(struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                        float *values, struct pt_error *error);
int pt_safetensors_write(struct pt_safetensors *files, int index, const struct pt_stored_box *box,
                         const float *values, struct pt_error *error);

#endif
