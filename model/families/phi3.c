/* Phi-3 and Phi-4: Llama with joined projections, and often LongRoPE on a part of each head. */
#include "model/families/families.h"

/* transformers applies no embd_pdrop. */
static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(32, 3072, 32064, 32, 0, 4096, 1e-5),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 8192),
    {"resid_pdrop", PT_SETTING_DROPOUT, PT_LAYER(residual_dropout), 0, 1, NULL},
    {0},
};

static const struct pt_restriction restrictions[] = {
    {"attention_bias", "[false]"},
    {"mlp_bias", "[false]"},
    {0},
};

static const struct pt_hf_name names[] = {
    {"attention.query", "model.layers.#.self_attn.qkv_proj", false},
    {"attention.key", "model.layers.#.self_attn.qkv_proj", false},
    {"attention.value", "model.layers.#.self_attn.qkv_proj", false},
    {"mlp.gate", "model.layers.#.mlp.gate_up_proj", false},
    {"mlp.up", "model.layers.#.mlp.gate_up_proj", false},
    {0},
};

const struct pt_family pt_phi3_family = {
    .name = "phi3",
    .architecture = "Phi3ForCausalLM",
    .fixed = {.specs = {{.attention.rope = {.theta = 1e4, .original_positions = 4096},
                         .mlp.gated = true}},
              .padding = {true, 32000}},
    .settings = settings,
    .restrictions = restrictions,
    .window_rule = PT_WINDOW_ALWAYS,
    .rope_fraction = 1,
    .longrope_only = true,
    .names = names,
};
