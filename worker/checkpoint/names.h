/* Where Hugging Face files keep each canonical tensor. */
#ifndef PENTAD_WORKER_CHECKPOINT_NAMES_H
#define PENTAD_WORKER_CHECKPOINT_NAMES_H

#include "model/parameters.h"
#include "worker/checkpoint/safetensors.h"

enum { PT_TENSOR_NAME_SIZE = 96 };

struct pt_storage {
    char name[PT_TENSOR_NAME_SIZE];
    int prefix_length; /* a bare model, saved without its head, leaves out this much of the name */
    int dimensions;
    struct pt_shape shape; /* as in pt_stored_tensor */
    bool transposed;       /* stored as [inputs, outputs]; a vector always is */
    int64_t first_output;  /* not 0 where several tensors are stored as one */
};

struct pt_storage pt_usual_storage_of(const struct pt_model *model, struct pt_canonical tensor);

/*
 * Where transformers 5 keeps it in memory, and saves it on request. That differs for routers and
 * experts alone: a layer's experts are stacked, and their gate and up products joined.
 */
struct pt_storage pt_fused_storage_of(const struct pt_model *model, struct pt_canonical tensor);

/* Move a piece, its `values` row by row with no gaps, from or to the file's tensor `index`. */
int pt_storage_read(struct pt_safetensors *files, int index, const struct pt_storage *storage,
                    const struct pt_segment *piece, float *values, struct pt_error *error);
int pt_storage_write(struct pt_safetensors *files, int index, const struct pt_storage *storage,
                     const struct pt_segment *piece, const float *values, struct pt_error *error);

#endif
