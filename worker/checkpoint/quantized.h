/* Widening weights that were published in fp8 blocks or in MXFP4. */
#ifndef PENTAD_WORKER_CHECKPOINT_QUANTIZED_H
#define PENTAD_WORKER_CHECKPOINT_QUANTIZED_H

#include "model/hf_names.h"
#include "worker/checkpoint/safetensors.h"

/* A stored tensor, quantised or not. */
struct pt_saved_weight {
    struct pt_safetensors *files;
    int index;
    int scales;                          /* their index; -1 if it has none */
    struct pt_quantization quantization; /* zeros if it is plain */
    struct pt_storage storage;           /* of the widened tensor */
};

/* Whether a tensor of that name is one that the quantisation adds to a model. */
bool pt_quantization_explains(const struct pt_quantization *quantization, const char *name);

/* How MXFP4 would store experts that are otherwise stacked and transposed, as gpt-oss's are. */
struct pt_storage pt_mxfp4_storage(struct pt_storage plain);

/* Tensor `index`, which `storage` describes, in a model whose config has `quantization`. */
struct pt_saved_weight pt_saved_weight_of(struct pt_safetensors *files, int index,
                                          const struct pt_storage *storage,
                                          const struct pt_quantization *quantization);

/* Checks its type and shape, and those of its scales. */
int pt_saved_weight_check(const struct pt_saved_weight *weight, const char *directory,
                          struct pt_error *error);

/*
 * After that check: a box of the widened tensor, row by row with no gaps. Reads only the bytes and
 * the scales that the box needs, and refuses any that give no finite number.
 */
int pt_saved_weight_read(const struct pt_saved_weight *weight, const struct pt_stored_box *box,
                         float *values, struct pt_error *error);

#endif
