/*
 * OLMo 2: a norm after each block instead of before it, and one over all queries and all keys.
 * OLMo 3 adds a window to three layers in four.
 */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(32, 4096, 50304, 32, 0, 2048, 1e-5),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 11008),
    PT_ATTENTION_BIAS_KEY,
    {0},
};

const struct pt_family pt_olmo2_family = {
    .name = "olmo2",
    .architecture = "Olmo2ForCausalLM",
    .fixed = {.specs = {{.attention = {.qk_norm = PT_QK_NORM_ALL_HEADS, .rope.theta = 1e4},
                         .mlp.gated = true,
                         .norms = PT_POST_NORM}},
              .padding = {true, 1}},
    .settings = settings,
};

const struct pt_family pt_olmo3_family = {
    .name = "olmo3",
    .architecture = "Olmo3ForCausalLM",
    .fixed = {.specs = {{.attention = {.window = 4096,
                                       .qk_norm = PT_QK_NORM_ALL_HEADS,
                                       .rope.theta = 5e5},
                         .mlp.gated = true,
                         .norms = PT_POST_NORM}},
              .padding = {true, 1}},
    .settings = settings,
    .window_rule = PT_WINDOW_ALWAYS,
    .window_period = 4,
    .layer_types = true,
    .full_attention_theta = 5e5,
};
