#include "model/canonical.h"

bool pt_role_is_norm(enum pt_role role)
{
    return role == PT_ROLE_ATTENTION_NORM || role == PT_ROLE_MLP_NORM ||
           role == PT_ROLE_FINAL_NORM || role == PT_ROLE_QUERY_NORM || role == PT_ROLE_KEY_NORM;
}

bool pt_role_in_layer(enum pt_role role)
{
    return role >= PT_ROLE_ATTENTION_NORM;
}

static bool in_mlp(enum pt_role role)
{
    return role == PT_ROLE_GATE || role == PT_ROLE_UP || role == PT_ROLE_DOWN;
}

bool pt_role_in_expert(const struct pt_model *model, enum pt_role role)
{
    return model->experts && in_mlp(role);
}

static bool has_bias(const struct pt_model *model, enum pt_role role)
{
    if (pt_role_is_norm(role))
        return model->layer_norm;
    if (role >= PT_ROLE_QUERY && role <= PT_ROLE_VALUE)
        return model->attention_bias;
    if (role == PT_ROLE_PROJECTION)
        return model->projection_bias;
    return in_mlp(role) && model->mlp_bias;
}

struct pt_shape pt_canonical_shape(const struct pt_model *model, struct pt_canonical tensor)
{
    int64_t hidden = model->hidden;
    int64_t queries = (int64_t)model->heads * model->head_dim;
    int64_t keys = (int64_t)model->kv_heads * model->head_dim;
    const struct pt_shape weights[PT_ROLE_COUNT] = {
        [PT_ROLE_EMBEDDING] = {model->vocabulary, hidden},
        [PT_ROLE_POSITIONS] = {model->learned_positions ? model->positions : 0, hidden},
        [PT_ROLE_FINAL_NORM] = {hidden, 1},
        [PT_ROLE_HEAD] = {model->tied ? 0 : model->vocabulary, hidden},
        [PT_ROLE_ATTENTION_NORM] = {hidden, 1},
        [PT_ROLE_QUERY] = {queries, hidden},
        [PT_ROLE_KEY] = {keys, hidden},
        [PT_ROLE_VALUE] = {keys, hidden},
        [PT_ROLE_PROJECTION] = {hidden, queries},
        [PT_ROLE_MLP_NORM] = {hidden, 1},
        [PT_ROLE_ROUTER] = {model->experts, hidden},
        [PT_ROLE_GATE] = {model->gated ? model->ffn : 0, hidden},
        [PT_ROLE_UP] = {model->ffn, hidden},
        [PT_ROLE_DOWN] = {hidden, model->ffn},
        [PT_ROLE_QUERY_NORM] = {model->head_norm ? model->head_dim : 0, 1},
        [PT_ROLE_KEY_NORM] = {model->head_norm ? model->head_dim : 0, 1},
    };
    struct pt_shape shape = weights[tensor.role];
    if (tensor.bias)
        return (struct pt_shape){has_bias(model, tensor.role) ? shape.rows : 0, 1};
    return shape;
}

int pt_canonical_each(const struct pt_model *model,
                      int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                      void *context, struct pt_error *error)
{
    for (int kind = 0; kind < 2 * PT_ROLE_COUNT; kind++) {
        struct pt_canonical tensor = {.role = kind / 2, .bias = kind % 2};
        if (pt_canonical_shape(model, tensor).rows == 0)
            continue;
        int layers = pt_role_in_layer(tensor.role) ? model->layers : 1;
        int experts = pt_role_in_expert(model, tensor.role) ? model->experts : 1;
        for (tensor.layer = 0; tensor.layer < layers; tensor.layer++)
            for (tensor.expert = 0; tensor.expert < experts; tensor.expert++)
                if (visit(context, tensor, error))
                    return -1;
    }
    return 0;
}

/* The weights and biases of the roles from `first` to `last`. */
static int64_t count_roles(const struct pt_model *model, enum pt_role first, enum pt_role last)
{
    int64_t count = 0;
    for (enum pt_role role = first; role <= last; role++) {
        struct pt_shape shape = pt_canonical_shape(model, (struct pt_canonical){.role = role});
        count += shape.rows * (shape.cols + has_bias(model, role));
    }
    return count;
}

/* Queries, and keys with values, each pass through a narrow product, a norm and a wide product. */
static int64_t count_latent_attention(const struct pt_model *model)
{
    const struct pt_latent_attention *latent = &model->latent;
    int64_t hidden = model->hidden, heads = model->heads;
    /* One rotary key, made beside the latent vector, serves all heads. */
    int64_t narrow = latent->query_rank + latent->kv_rank + latent->rotary_size;
    int64_t norms = latent->query_rank + latent->kv_rank;
    int64_t queries = heads * model->head_dim * (latent->query_rank ? latent->query_rank : hidden);
    int64_t keys_and_values = heads * (latent->plain_size + latent->value_size) * latent->kv_rank;
    int64_t projection = hidden * (heads * latent->value_size + model->projection_bias);
    return narrow * (hidden + model->attention_bias) + norms + queries + keys_and_values +
           projection;
}

struct pt_part_sizes pt_part_sizes_of(const struct pt_model *model)
{
    int64_t products = model->latent.kv_rank
                           ? count_latent_attention(model)
                           : count_roles(model, PT_ROLE_QUERY, PT_ROLE_PROJECTION);
    int64_t norms = 2 * count_roles(model, PT_ROLE_MLP_NORM, PT_ROLE_MLP_NORM) +
                    count_roles(model, PT_ROLE_QUERY_NORM, PT_ROLE_KEY_NORM);
    int64_t mlp = count_roles(model, PT_ROLE_GATE, PT_ROLE_DOWN);
    return (struct pt_part_sizes){
        .embedding = count_roles(model, PT_ROLE_EMBEDDING, PT_ROLE_POSITIONS),
        .head = count_roles(model, PT_ROLE_FINAL_NORM, PT_ROLE_HEAD),
        .attention = products + norms,
        /* Every family that mixes the two kinds of layer is gated and has no biases there. */
        .mlp = model->experts ? 3 * (int64_t)model->hidden * model->dense_ffn : mlp,
        .router = count_roles(model, PT_ROLE_ROUTER, PT_ROLE_ROUTER),
        .expert = model->experts ? mlp : 0,
    };
}

/* The whole model, if each layer of experts had `routed` of them to choose from. */
static int64_t count_with(const struct pt_model *model, int routed)
{
    struct pt_part_sizes part = pt_part_sizes_of(model);
    int sparse_layers = model->experts ? model->layers - model->dense_layers : 0;
    return part.embedding + part.head + model->layers * part.attention +
           (model->layers - sparse_layers) * part.mlp +
           sparse_layers * (part.router + (model->shared_experts + routed) * part.expert);
}

int64_t pt_model_parameter_count(const struct pt_model *model)
{
    return count_with(model, model->experts);
}

int64_t pt_model_active_parameter_count(const struct pt_model *model)
{
    return count_with(model, model->top_k);
}

struct pt_model_sizes pt_model_sizes_of(const struct pt_model *model)
{
    int64_t dense = count_with(model, 0);
    int value_size = model->latent.kv_rank ? model->latent.value_size : model->head_dim;
    return (struct pt_model_sizes){
        .layers = model->layers,
        .hidden = model->hidden,
        .kv_width = (int64_t)model->kv_heads * (model->head_dim + value_size) / 2,
        .top_k = model->top_k,
        .positions = model->positions,
        .dense_parameters = dense,
        .expert_parameters = pt_model_parameter_count(model) - dense,
    };
}
