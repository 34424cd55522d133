/* GPT-2: learned positions, layer norms, GELU, and biases everywhere. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    {"n_layer", PT_SETTING_SIZE, PT_MODEL(layers), 12, PT_MAX_LAYERS, "num_hidden_layers"},
    {"n_embd", PT_SETTING_SIZE, PT_MODEL(hidden), 768, PT_MAX_WIDTH, "hidden_size"},
    {"vocab_size", PT_SETTING_SIZE, PT_MODEL(vocabulary), 50257, PT_MAX_VOCABULARY, NULL},
    {"n_head", PT_SETTING_SIZE, PT_LAYER(attention.heads), 12, PT_MAX_HEADS, "num_attention_heads"},
    {"n_inner", PT_SETTING_DERIVED_SIZE, PT_LAYER(mlp.width), 0, PT_MAX_WIDTH, NULL},
    {"n_positions", PT_SETTING_SIZE, PT_MODEL(positions), 1024, PT_MAX_VOCABULARY,
     "max_position_embeddings"},
    {"tie_word_embeddings", PT_SETTING_FLAG, PT_MODEL(tied), true, 1, NULL},
    {"attn_pdrop", PT_SETTING_DROPOUT, PT_LAYER(attention.dropout), 0.1, 1, NULL},
    {"embd_pdrop", PT_SETTING_DROPOUT, PT_MODEL(embedding_dropout), 0.1, 1, NULL},
    {"resid_pdrop", PT_SETTING_DROPOUT, PT_LAYER(residual_dropout), 0.1, 1, NULL},
    {"layer_norm_epsilon", PT_SETTING_POSITIVE, PT_MODEL(norm_epsilon), 1e-5, 1, NULL},
    {"initializer_range", PT_SETTING_WEIGHT, PT_MODEL(init_deviation), 0.02, 1, NULL},
    {0},
};

static const struct pt_restriction restrictions[] = {
    {"scale_attn_weights", "[true]"},
    {"scale_attn_by_inverse_layer_idx", "[false]"},
    {0},
};

static const struct pt_hf_name names[] = {
    {"embedding", "transformer.wte", false},
    {"positions", "transformer.wpe", false},
    {"attention.norm", "transformer.h.#.ln_1", false},
    {"attention.query", "transformer.h.#.attn.c_attn", true},
    {"attention.key", "transformer.h.#.attn.c_attn", true},
    {"attention.value", "transformer.h.#.attn.c_attn", true},
    {"attention.output", "transformer.h.#.attn.c_proj", true},
    {"mlp.norm", "transformer.h.#.ln_2", false},
    {"mlp.up", "transformer.h.#.mlp.c_fc", true},
    {"mlp.down", "transformer.h.#.mlp.c_proj", true},
    {"head.norm", "transformer.ln_f", false},
    {0},
};

const struct pt_family pt_gpt2_family = {
    .name = "gpt2",
    .architecture = "GPT2LMHeadModel",
    .fixed = {.specs = {{.attention = {.qkv_bias = true, .output_bias = true},
                         .mlp = {.bias = true, .activation.kind = PT_GELU_TANH}}},
              .learned_positions = true,
              .layer_norm = true,
              .scaled_init = true},
    .settings = settings,
    .restrictions = restrictions,
    .activation_key = "activation_function",
    .names = names,
};
