/* Mistral, which is Llama with a sliding window, and Mixtral, which adds experts. */
#include "model/families/families.h"

static const struct pt_setting mistral_settings[] = {
    PT_DECODER_KEYS(32, 4096, 32000, 32, 8, 131072, 1e-6),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 14336),
    {0},
};

static const struct pt_setting mixtral_settings[] = {
    PT_DECODER_KEYS(32, 4096, 32000, 32, 8, 131072, 1e-5),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 14336),
    PT_EXPERT_KEYS("num_local_experts", "num_experts", 8, 2),
    {"router_aux_loss_coef", PT_SETTING_WEIGHT, PT_MODEL(balance_weight), 0.001, 1000, NULL},
    {0},
};

static const struct pt_restriction restrictions[] = {
    {"router_jitter_noise", "[0]"},
    {"attention_bias", "[false]"},
    {"mlp_bias", "[false]"},
    {0},
};

static const struct pt_hf_name mixtral_names[] = {
    {"experts.router", "model.layers.#.block_sparse_moe.gate", false},
    {"experts.gate", "model.layers.#.block_sparse_moe.experts.*.w1", false},
    {"experts.up", "model.layers.#.block_sparse_moe.experts.*.w3", false},
    {"experts.down", "model.layers.#.block_sparse_moe.experts.*.w2", false},
    {0},
};

const struct pt_family pt_mistral_family = {
    .name = "mistral",
    .architecture = "MistralForCausalLM",
    .fixed.specs = {{.attention = {.window = 4096, .rope.theta = 1e4}, .mlp.gated = true}},
    .settings = mistral_settings,
    .restrictions = restrictions,
    .window_rule = PT_WINDOW_ALWAYS,
    .layer_types = true,
};

const struct pt_family pt_mixtral_family = {
    .name = "mixtral",
    .architecture = "MixtralForCausalLM",
    .fixed.specs = {{.attention.rope.theta = 1e6, .mlp.gated = true}},
    .settings = mixtral_settings,
    .restrictions = restrictions,
    .window_rule = PT_WINDOW_ALWAYS,
    .names = mixtral_names,
};
