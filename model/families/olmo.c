/* OLMo 2: a norm after each block instead of before it, and one over all queries and all keys. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(32, 4096, 50304, 32, 0, 2048, 1e-5),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 11008),
    PT_ATTENTION_BIAS_KEY,
    {0},
};

static const struct pt_restriction restrictions[] = {PT_SWIGLU_ONLY, {0}};

static const struct pt_hf_name names[] = {
    {"attention.norm", "model.layers.#.post_attention_layernorm", false},
    {"mlp.norm", "model.layers.#.post_feedforward_layernorm", false},
    {0},
};

const struct pt_family pt_olmo2_family = {
    .name = "olmo2",
    .architecture = "Olmo2ForCausalLM",
    .fixed.specs = {{.attention = {.qk_norm = PT_QK_NORM_ALL_HEADS, .rope.theta = 1e4},
                     .mlp.gated = true,
                     .post_norm = true}},
    .settings = settings,
    .restrictions = restrictions,
    .names = names,
};
