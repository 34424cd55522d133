/* Pieces of canonical tensors, to and from their places in Hugging Face files. */
#ifndef PENTAD_WORKER_CHECKPOINT_STORAGE_H
#define PENTAD_WORKER_CHECKPOINT_STORAGE_H

#include "model/parameters.h"
#include "worker/checkpoint/quantized.h"

/* Move a piece, its `values` row by row with no gaps, from a weight or to tensor `index`. */
int pt_storage_read(const struct pt_saved_weight *weight, const struct pt_segment *piece,
                    float *values, struct pt_error *error);
int pt_storage_write(struct pt_safetensors *files, int index, const struct pt_storage *storage,
                     const struct pt_segment *piece, const float *values, struct pt_error *error);

#endif
