/* SmolLM3: Llama, with no rotary embedding in every fourth layer (NoPE). */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(36, 2048, 128256, 16, 4, 32768, 1e-6),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 11008),
    PT_ATTENTION_BIAS_KEY,
    {"mlp_bias", PT_SETTING_FLAG, PT_LAYER(mlp.bias), false, 1, NULL},
    {"tie_word_embeddings", PT_SETTING_FLAG, PT_MODEL(tied), true, 1, NULL},
    {0},
};

/* Without layer_types, a window is for the layers without RoPE. */
static int read_layers(json_t *json, struct pt_config *config, struct pt_error *error)
{
    static const struct pt_restriction switched_on[] = {{"sliding_window", "[]"}, {0}};
    struct pt_model *model = &config->model;
    bool listed = json_is_array(json_object_get(json, "layer_types")), sliding = false;
    if (pt_config_read_no_rope_layers(json, config, error))
        return -1;
    for (int i = 0; i < model->layers; i++) {
        config->full[i] = listed ? config->full[i] : !config->no_rope[i];
        sliding |= listed && !config->full[i];
    }
    /* transformers would then apply the window under some of its kernels, and not under others. */
    if (sliding && !model->specs[0].attention.window)
        return pt_config_note_unsupported(json, "without use_sliding_window", switched_on, model,
                                          error);
    return 0;
}

const struct pt_family pt_smollm3_family = {
    .name = "smollm3",
    .architecture = "SmolLM3ForCausalLM",
    .fixed = {.specs = {{.attention.rope.theta = 2e6, .mlp.gated = true}},
              .padding = {true, 128004}},
    .settings = settings,
    .window_rule = PT_WINDOW_SWITCHED,
    .layer_types = true,
    .read_more = read_layers,
};
