/* DeepSeek-V3 and Kimi K2: MLA, shared experts, leading dense layers and a sigmoid router. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(61, 7168, 129280, 128, 128, 4096, 1e-6),
    {"q_lora_rank", PT_SETTING_COUNT, PT_LAYER(attention.latent.query_rank), 1536, PT_MAX_WIDTH,
     NULL},
    PT_WIDTH_KEY("kv_lora_rank", PT_LAYER(attention.latent.kv_rank), 512),
    PT_WIDTH_KEY("qk_nope_head_dim", PT_LAYER(attention.latent.nope_dim), 128),
    PT_WIDTH_KEY("qk_rope_head_dim", PT_LAYER(attention.latent.rope_dim), 64),
    PT_WIDTH_KEY("v_head_dim", PT_LAYER(attention.latent.value_dim), 128),
    {"rope_interleave", PT_SETTING_FLAG, PT_LAYER(attention.rope.interleaved), true, 1, NULL},
    PT_WIDTH_KEY("intermediate_size", offsetof(struct pt_config, dense_width), 18432),
    PT_WIDTH_KEY("moe_intermediate_size", PT_LAYER(mlp.width), 2048),
    PT_ATTENTION_BIAS_KEY,
    PT_SIGMOID_ROUTER_KEYS(256, 3, 2.5, 8, 4),
    {0},
};

/* The publishers' own code reads these, and transformers does not. */
static const struct pt_restriction restrictions[] = {
    {"scoring_func", "[\"sigmoid\"]"},
    {"topk_method", "[\"noaux_tc\"]"},
    {0},
};

#define FAMILY(model_type)                                                                         \
    {                                                                                              \
        .name = (model_type), .architecture = "DeepseekV3ForCausalLM",                             \
        .fixed.specs = {{.attention.rope.theta = 1e4,                                              \
                         .mlp = {.gated = true,                                                    \
                                 .router = {.sigmoid = true, .balancing_bias = true}}}},           \
        .settings = settings, .restrictions = restrictions,                                        \
    }

const struct pt_family pt_deepseek_v3_family = FAMILY("deepseek_v3");
const struct pt_family pt_kimi_k2_family = FAMILY("kimi_k2");
