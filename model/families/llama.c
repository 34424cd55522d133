/* Llama 1 to 3, and all that share its shape, such as SmolLM2. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(32, 4096, 32000, 32, 0, 2048, 1e-6),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 11008),
    PT_ATTENTION_BIAS_KEY,
    {"mlp_bias", PT_SETTING_FLAG, PT_LAYER(mlp.bias), false, 1, NULL},
    {0},
};

static const struct pt_restriction restrictions[] = {
    {"rope_interleaved", "[false]"},
    {0},
};

const struct pt_family pt_llama_family = {
    .name = "llama",
    .architecture = "LlamaForCausalLM",
    .fixed.specs = {{.attention.rope.theta = 1e4, .mlp.gated = true}},
    .settings = settings,
    .restrictions = restrictions,
};
