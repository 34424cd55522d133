/* A family that we do not know: the sizes that most configs give, under their usual names. */
#include "model/families/families.h"

#include <string.h>

#include "common/arithmetic.h"

/* The first of the keys that holds a size; 0 if none does. */
static int size_in(const json_t *json, const char *const *keys, int count, int limit)
{
    for (int i = 0; i < count && keys[i]; i++) {
        double size = json_number_value(json_object_get(json, keys[i]));
        if (size >= 1 && size <= limit)
            return (int)size;
    }
    return 0;
}

void pt_config_read_common_fields(const json_t *json, struct pt_model *model)
{
    memset(model, 0, sizeof *model);
    struct pt_attention_spec *attention = &model->specs[0].attention;
    struct pt_mlp_spec *mlp = &model->specs[0].mlp;
    int expert_width;
    const struct {
        int *size, limit;
        const char *keys[4];
    } fields[] = {
        {&model->layers, PT_MAX_LAYERS, {"num_hidden_layers", "n_layer", "n_layers", "num_layers"}},
        {&model->hidden, PT_MAX_WIDTH, {"hidden_size", "n_embd", "n_embed", "d_model"}},
        {&model->vocabulary, PT_MAX_VOCABULARY, {"vocab_size", "padded_vocab_size"}},
        {&model->positions,
         PT_MAX_POSITIONS,
         {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"}},
        {&attention->heads, PT_MAX_HEADS, {"num_attention_heads", "n_head", "n_heads"}},
        {&attention->kv_heads, PT_MAX_HEADS, {"num_key_value_heads", "num_kv_heads"}},
        {&attention->head_dim, PT_MAX_WIDTH, {"head_dim", "kv_channels"}},
        {&mlp->width, PT_MAX_WIDTH, {"intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"}},
        {&mlp->experts,
         PT_MAX_EXPERTS,
         {"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"}},
        {&mlp->top_k, PT_MAX_EXPERTS, {"num_experts_per_tok", "moe_topk", "moe_k"}},
        {&expert_width, PT_MAX_WIDTH, {"moe_intermediate_size"}},
    };
    for (int i = 0; i < PT_COUNT(fields); i++)
        *fields[i].size = size_in(json, fields[i].keys, PT_COUNT(fields[i].keys), fields[i].limit);

    model->layers = model->hidden ? model->layers : 0;
    model->positions = model->positions ? model->positions : PT_MAX_POSITIONS;
    model->tied = json_is_true(json_object_get(json, "tie_word_embeddings"));
    if (!attention->kv_heads)
        attention->kv_heads = attention->heads;
    if (!attention->head_dim && attention->heads)
        attention->head_dim = model->hidden / attention->heads;
    if (mlp->experts && expert_width)
        mlp->width = expert_width;
    /* A gated MLP is seldom four times as wide as the model, and a plain one mostly is. */
    mlp->width = mlp->width ? mlp->width : 4 * model->hidden;
    mlp->gated = mlp->width != 4 * model->hidden;
    mlp->top_k = (int)pt_min(pt_max(mlp->top_k, 1), mlp->experts);
}
