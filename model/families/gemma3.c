/* Gemma 3's text model: norms on both sides of each block, GeGLU, and five windows in six layers.
 */
#include "model/families/families.h"

#include <math.h>

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(26, 2304, 262208, 8, 4, 131072, 1e-6),
    PT_HEAD_DIM_KEY(256),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 9216),
    PT_ATTENTION_BIAS_KEY,
    {"tie_word_embeddings", PT_SETTING_FLAG, PT_MODEL(tied), true, 1, NULL},
    {0},
};

static const struct pt_restriction restrictions[] = {
    {"final_logit_softcapping", "[]"},
    {"attn_logit_softcapping", "[]"},
    {"use_bidirectional_attention", "[false]"},
    {0},
};

static int read_scales(json_t *json, struct pt_config *config, struct pt_error *error)
{
    static const struct pt_setting key[] = {
        {"query_pre_attn_scalar", PT_SETTING_POSITIVE, 0, 256, 1e9, NULL},
        {0},
    };
    double scalar;
    if (pt_config_read_settings(json, key, &scalar, error))
        return -1;
    config->model.specs[0].attention.scale = 1 / sqrt(scalar);
    config->model.embedding_multiplier = sqrt(config->model.hidden);
    return 0;
}

static const struct pt_hf_name names[] = {
    {"mlp.norm", "model.layers.#.pre_feedforward_layernorm", false},
    {0},
};

const struct pt_family pt_gemma3_text_family = {
    .name = "gemma3_text",
    .architecture = "Gemma3ForCausalLM",
    .fixed = {.specs = {{.attention = {.window = 4096,
                                       .qk_norm = PT_QK_NORM_EACH_HEAD,
                                       .rope.theta = 1e4},
                         .mlp = {.gated = true, .activation.kind = PT_GELU_TANH},
                         .norms = PT_SANDWICH_NORM}},
              .zero_centered_norms = true,
              .padding = {true, 0}},
    .settings = settings,
    .restrictions = restrictions,
    .activation_key = "hidden_activation",
    .window_rule = PT_WINDOW_ALWAYS,
    .window_period = 6,
    .window_period_key = "sliding_window_pattern",
    .layer_types = true,
    .full_attention_theta = 1e6,
    .local_theta_key = "rope_local_base_freq",
    .read_more = read_scales,
    .names = names,
};
