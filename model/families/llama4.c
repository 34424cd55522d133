/* Llama 4's text model: a shared expert, and attention within chunks in the layers with RoPE. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(48, 5120, 202048, 40, 8, 131072, 1e-5),
    PT_HEAD_DIM_KEY(128),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 8192),
    PT_WIDTH_KEY("intermediate_size_mlp", offsetof(struct pt_config, dense_width), 16384),
    PT_ATTENTION_BIAS_KEY,
    PT_EXPERT_KEYS("num_local_experts", NULL, 16, 1),
    {0},
};

static int read_layers(json_t *json, struct pt_config *config, struct pt_error *error)
{
    static const struct pt_setting chunk[] = {
        {"attention_chunk_size", PT_SETTING_DERIVED_SIZE, PT_LAYER(attention.window), 8192,
         PT_MAX_POSITIONS, NULL},
        {0},
    };
    static const struct pt_setting interleaving[] = {
        {"interleave_moe_layer_step", PT_SETTING_SIZE, 0, 1, PT_MAX_LAYERS, NULL},
        {0},
    };
    int step;
    if (pt_config_read_settings(json, chunk, config, error) ||
        pt_config_read_settings(json, interleaving, &step, error) ||
        pt_config_read_no_rope_layers(json, config, error))
        return -1;
    bool typed = json_is_array(json_object_get(json, "layer_types"));
    bool listed = json_is_array(json_object_get(json, "moe_layers"));
    for (int i = 0; i < config->model.layers; i++) {
        config->full[i] = typed ? config->full[i] : config->no_rope[i];
        config->dense[i] = listed || (i + 1) % step;
    }
    return pt_config_mark_dense_layers(json, "moe_layers", false, config, error);
}

const struct pt_family pt_llama4_text_family = {
    .name = "llama4_text",
    .fixed.specs = {{.attention = {.chunked = true, .rope.theta = 5e5},
                     .mlp = {.gated = true, .shared_experts = 1, .router.sigmoid = true}}},
    .settings = settings,
    .layer_types = true,
    .local_type = "chunked_attention",
    .read_more = read_layers,
};
