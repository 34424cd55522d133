/* Where Hugging Face's files keep each of a model's tensors. */
#ifndef PENTAD_MODEL_HF_NAMES_H
#define PENTAD_MODEL_HF_NAMES_H

#include "model/tensors.h"

enum { PT_TENSOR_NAME_SIZE = 112 };

struct pt_storage {
    char name[PT_TENSOR_NAME_SIZE];
    int prefix_length; /* a bare model, saved without its head, leaves out this much of the name */
    int dimensions;
    struct pt_shape shape;             /* all dimensions but the last count as rows */
    bool transposed;                   /* stored as [inputs, outputs]; a vector always is */
    int stacked;                       /* the first dimension, if it counts experts; or else 0 */
    int64_t first_output, first_input; /* not 0 where several tensors are stored as one */
    bool always_fp32; /* as the bias that balances experts is, whose steps bf16 would lose */
};

/* LoRA's factors have PEFT's names, but those of experts simply lie one under another. */
struct pt_storage pt_usual_storage_of(const struct pt_model *model, struct pt_canonical tensor);

/*
 * Where transformers 5 keeps it in memory, and saves it on request. That differs for routers and
 * experts alone: a layer's experts are stacked, and their gate and up projections joined.
 */
struct pt_storage pt_fused_storage_of(const struct pt_model *model, struct pt_canonical tensor);

/*
 * The path of the module that holds one of our parameters, with # for the layer and * for the
 * expert. With `fused`, a layer's experts are stacked.
 */
const char *pt_hf_module(const struct pt_model *model, const char *ours, bool fused);

/* Its transformers class, such as LlamaForCausalLM. */
const char *pt_model_architecture(const struct pt_model *model);

#endif
