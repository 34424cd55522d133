/* The model's tensors as the mathematics has them: never split, fused, padded or transposed. */
#ifndef PENTAD_MODEL_CANONICAL_H
#define PENTAD_MODEL_CANONICAL_H

#include <stdint.h>

#include "model/model.h"

/* Initial weights depend on these numbers, so new roles go at the end. */
enum pt_role {
    PT_ROLE_EMBEDDING,
    PT_ROLE_POSITIONS,
    PT_ROLE_FINAL_NORM,
    PT_ROLE_HEAD,
    PT_ROLE_ATTENTION_NORM,
    PT_ROLE_QUERY,
    PT_ROLE_KEY,
    PT_ROLE_VALUE,
    PT_ROLE_PROJECTION,
    PT_ROLE_MLP_NORM,
    PT_ROLE_ROUTER,
    PT_ROLE_GATE,
    PT_ROLE_UP,
    PT_ROLE_DOWN,
    PT_ROLE_QUERY_NORM,
    PT_ROLE_KEY_NORM,
    PT_ROLE_COUNT,
};

struct pt_canonical {
    enum pt_role role;
    bool bias;
    int layer, expert; /* 0 where the role has none */
};

/* [outputs, inputs]. Biases and norm weights are one column, so that they split as rows do. */
struct pt_shape {
    int64_t rows, cols;
};

bool pt_role_is_norm(enum pt_role role);
bool pt_role_in_layer(enum pt_role role);
bool pt_role_in_expert(const struct pt_model *model, enum pt_role role);

/*
 * No rows if the model has no such tensor. A tied head is none: it is the embedding. The parts
 * that only the planner knows have no roles, and appear only in the counts below.
 */
struct pt_shape pt_canonical_shape(const struct pt_model *model, struct pt_canonical tensor);

/* Calls `visit` for each tensor that the model has, until one call fails. */
int pt_canonical_each(const struct pt_model *model,
                      int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                      void *context, struct pt_error *error);

/* The parameters in one of each part, biases included; 0 for a part that the model lacks. */
struct pt_part_sizes {
    int64_t embedding; /* with learned positions */
    int64_t head;      /* with the final norm, which is all that a tied head adds */
    int64_t attention; /* with all of a layer's norms */
    int64_t mlp;       /* of a layer without experts */
    int64_t router;
    int64_t expert; /* routed or shared */
};

/* These take constant time. As in published figures, prediction layers are left out. */
struct pt_part_sizes pt_part_sizes_of(const struct pt_model *model);
int64_t pt_model_parameter_count(const struct pt_model *model);
/* All but the experts that one token is not routed to. */
int64_t pt_model_active_parameter_count(const struct pt_model *model);

/* All of a model that its traffic depends on. */
struct pt_model_sizes {
    int64_t layers, hidden;
    int64_t kv_width; /* the mean of a token's keys and its values */
    int64_t top_k, positions;
    int64_t dense_parameters, expert_parameters; /* the second: of routed experts */
};

struct pt_model_sizes pt_model_sizes_of(const struct pt_model *model);

#endif
