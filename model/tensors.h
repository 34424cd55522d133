/*
 * A model as a list of units (the embedding, each layer, the head), each made of modules; the
 * tensors that those declare; and the one count of its parameters and FLOPs.
 */
#ifndef PENTAD_MODEL_TENSORS_H
#define PENTAD_MODEL_TENSORS_H

#include "model/modules/module.h"

enum pt_module_type {
    PT_EMBEDDING,
    PT_GQA,
    PT_MLA,
    PT_MLP,
    PT_MOE,
    PT_HEAD,
    PT_DELTA_NET,
    PT_MODULE_TYPES
};

extern const struct pt_module *const pt_modules[PT_MODULE_TYPES];

enum { PT_UNIT_MODULES = 2 };

struct pt_unit_spec {
    int layer; /* the model's, from 0; also 0 for either end */
    int spec;  /* its index in model.specs */
    int module_count;
    enum pt_module_type modules[PT_UNIT_MODULES];
};

/* Position -1 is the embedding, and model->layers is the head. */
struct pt_unit_spec pt_model_unit(const struct pt_model *model, int position);

/* Each unit that differs from the others, for `index` from 0 up to pt_model_distinct_units(). */
struct pt_unit_spec pt_model_distinct_unit(const struct pt_model *model, int index);

static inline int pt_model_distinct_units(const struct pt_model *model)
{
    return model->variants + 3;
}

/* The parameters of all of a unit's modules, with PT_MODULE_PARAMETERS slots for each. */
enum { PT_UNIT_SLOTS = PT_UNIT_MODULES * PT_MODULE_PARAMETERS };
void pt_unit_declare(const struct pt_model *model, const struct pt_unit_spec *unit,
                     struct pt_parameter_spec slots[PT_UNIT_SLOTS]);

/* [outputs, inputs]. Biases and norm weights are one column, so that they split as rows do. */
struct pt_shape {
    int64_t rows, cols;
};

enum pt_lora_factor { PT_NO_FACTOR, PT_LORA_A, PT_LORA_B }; /* [rank, inputs], [outputs, rank] */

/* The parameters that may have adapters. Checkpoints record bits by these numbers. */
enum { PT_LINEARS = 19 };
extern const char *const pt_linears[PT_LINEARS];

/* -1 for any other name. */
int pt_linear_number(const char *name);

/* A tensor as the mathematics has it: never split, fused, padded or transposed. */
struct pt_canonical {
    const char *name; /* with the next three, its key */
    bool bias;
    int layer, expert; /* 0 where it has none */
    enum pt_parameter_kind kind;
    struct pt_shape shape;
    enum pt_update_rule update;
    enum pt_lora_factor factor; /* of that parameter's adapter, and then part of the key */
};

struct pt_canonical pt_canonical_of(const struct pt_parameter_spec *parameter, bool bias, int layer,
                                    int expert);

/* It has no rows if the parameter has no such factor of its own. */
struct pt_canonical pt_factor_of(const struct pt_parameter_spec *parameter,
                                 enum pt_lora_factor factor, int layer, int expert);

/* Calls `visit` for each tensor, until one call fails. A tied head is none: it is the embedding. */
int pt_canonical_each(const struct pt_model *model,
                      int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                      void *context, struct pt_error *error);

/* Likewise for those that training changes: under LoRA the adapters, and otherwise the same. */
int pt_changing_each(const struct pt_model *model,
                     int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                     void *context, struct pt_error *error);

/*
 * A name as a number, from which its initial weights follow. Those that checkpoints of format 1
 * know have their numbers there, below PT_NUMBERED_NAMES; any other is a hash.
 */
enum { PT_NUMBERED_NAMES = 16 };
uint64_t pt_tensor_number(const char *name);

/* Seeds a tensor's random numbers, whatever the layout. A bias has that of its weight. */
uint64_t pt_canonical_key(uint64_t seed, struct pt_canonical tensor);

/* Reals, so that a model over the limits can be counted too. Within them they are exact. */
struct pt_counts {
    double parameters;
    double routed;   /* of those, the routed experts' */
    double active;   /* all but the experts that one token is not routed to */
    double adapters; /* LoRA's parameters, which are not among those */
    /* For one token, forward and backward, as MFU counts them: without lookups or recomputation. */
    double flops;
};

/* These take constant time. As in published figures, prediction layers are left out. */
struct pt_counts pt_unit_counts(const struct pt_model *model, struct pt_unit_spec unit, int seq);
struct pt_counts pt_model_counts(const struct pt_model *model, int seq);

static inline int64_t pt_model_parameter_count(const struct pt_model *model)
{
    return (int64_t)pt_model_counts(model, 0).parameters;
}

static inline int64_t pt_model_active_parameter_count(const struct pt_model *model)
{
    return (int64_t)pt_model_counts(model, 0).active;
}

/* All of a model that placement's estimate of its traffic depends on. */
struct pt_model_sizes {
    int64_t layers, hidden;
    int64_t kv_width; /* the mean of a token's keys and its values */
    int64_t top_k, positions;
    int64_t dense_parameters, expert_parameters; /* the second: of routed experts */
};

struct pt_model_sizes pt_model_sizes_of(const struct pt_model *model);

#endif
