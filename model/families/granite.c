/* Granite: Llama, with multipliers on the embedding, the scores, the residuals and the logits. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(32, 4096, 32000, 32, 0, 2048, 1e-6),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 11008),
    PT_ATTENTION_BIAS_KEY,
    {"mlp_bias", PT_SETTING_FLAG, PT_LAYER(mlp.bias), false, 1, NULL},
    {"embedding_multiplier", PT_SETTING_POSITIVE, PT_MODEL(embedding_multiplier), 1, 1e6, NULL},
    {"attention_multiplier", PT_SETTING_POSITIVE, PT_LAYER(attention.scale), 1, 1e6, NULL},
    {"residual_multiplier", PT_SETTING_POSITIVE, PT_LAYER(residual_multiplier), 1, 1e6, NULL},
    {"logits_scaling", PT_SETTING_POSITIVE, PT_MODEL(logit_divisor), 1, 1e6, NULL},
    {0},
};

const struct pt_family pt_granite_family = {
    .name = "granite",
    .architecture = "GraniteForCausalLM",
    .fixed.specs = {{.attention.rope.theta = 1e4, .mlp.gated = true}},
    .settings = settings,
};
