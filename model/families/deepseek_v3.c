/* DeepSeek-V3: MLA, shared experts and leading dense layers. It is planned, but not trained. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(61, 7168, 129280, 128, 128, 4096, 1e-6),
    {"q_lora_rank", PT_SETTING_COUNT, PT_LAYER(attention.latent.query_rank), 1536, PT_MAX_WIDTH,
     NULL},
    PT_WIDTH_KEY("kv_lora_rank", PT_LAYER(attention.latent.kv_rank), 512),
    PT_WIDTH_KEY("qk_nope_head_dim", PT_LAYER(attention.latent.nope_dim), 128),
    PT_WIDTH_KEY("qk_rope_head_dim", PT_LAYER(attention.latent.rope_dim), 64),
    PT_WIDTH_KEY("v_head_dim", PT_LAYER(attention.latent.value_dim), 128),
    PT_WIDTH_KEY("intermediate_size", offsetof(struct pt_config, dense_width), 18432),
    PT_WIDTH_KEY("moe_intermediate_size", PT_LAYER(mlp.width), 2048),
    PT_ATTENTION_BIAS_KEY,
    PT_EXPERT_KEYS("n_routed_experts", "num_local_experts", 256, 8),
    {"n_shared_experts", PT_SETTING_COUNT, PT_LAYER(mlp.shared_experts), 1, PT_MAX_EXPERTS, NULL},
    {"norm_topk_prob", PT_SETTING_NEGATED_FLAG, PT_LAYER(mlp.raw_gates), true, 1, NULL},
    {"first_k_dense_replace", PT_SETTING_COUNT, offsetof(struct pt_config, leading_dense_layers), 3,
     PT_MAX_LAYERS, NULL},
    {"num_mtp_layers", PT_SETTING_COUNT, PT_MODEL(prediction_layers), 1, PT_MAX_LAYERS,
     "num_nextn_predict_layers"},
    {0},
};

static const struct pt_restriction restrictions[] = {PT_SWIGLU_ONLY, {0}};

const struct pt_family pt_deepseek_v3_family = {
    .name = "deepseek_v3",
    .architecture = "DeepseekV3ForCausalLM",
    .fixed.specs = {{.attention.rope.theta = 1e4, .mlp.gated = true}},
    .settings = settings,
    .restrictions = restrictions,
};
