/* The keys, defaults and limits of each family. The defaults are those of transformers. */
#include "common/model/config_tables.h"

#define AT(field) offsetof(struct pt_model, field)

enum { MAX_LAYERS = 1 << 12, MAX_HEADS = 1 << 12, MAX_EXPERTS = 1 << 14, MAX_TOKENS = 1 << 24 };

static const struct pt_setting llama_settings[] = {
    {"num_hidden_layers", PT_SETTING_SIZE, AT(layers), 32, MAX_LAYERS, NULL},
    {"hidden_size", PT_SETTING_SIZE, AT(hidden), 4096, PT_MAX_WIDTH, NULL},
    {"vocab_size", PT_SETTING_SIZE, AT(vocabulary), 32000, MAX_TOKENS, NULL},
    {"num_attention_heads", PT_SETTING_SIZE, AT(heads), 32, MAX_HEADS, NULL},
    {"num_key_value_heads", PT_SETTING_DERIVED_SIZE, AT(kv_heads), 0, MAX_HEADS, NULL},
    {"head_dim", PT_SETTING_DERIVED_SIZE, AT(head_size), 0, PT_MAX_WIDTH, NULL},
    {"intermediate_size", PT_SETTING_SIZE, AT(ffn), 11008, PT_MAX_WIDTH, NULL},
    {"max_position_embeddings", PT_SETTING_SIZE, AT(positions), 2048, PT_MAX_POSITIONS, NULL},
    {"attention_bias", PT_SETTING_FLAG, AT(attention_bias), false, 1, NULL},
    {"mlp_bias", PT_SETTING_FLAG, AT(mlp_bias), false, 1, NULL},
    {"tie_word_embeddings", PT_SETTING_FLAG, AT(tied), false, 1, NULL},
    {"attention_dropout", PT_SETTING_DROPOUT, AT(dropout), 0, 1, NULL},
    {"rms_norm_eps", PT_SETTING_POSITIVE, AT(norm_epsilon), 1e-6, 1, NULL},
    {"initializer_range", PT_SETTING_WEIGHT, AT(init_deviation), 0.02, 1, NULL},
    {0},
};

static const struct pt_setting mixtral_settings[] = {
    {"num_hidden_layers", PT_SETTING_SIZE, AT(layers), 32, MAX_LAYERS, NULL},
    {"hidden_size", PT_SETTING_SIZE, AT(hidden), 4096, PT_MAX_WIDTH, NULL},
    {"vocab_size", PT_SETTING_SIZE, AT(vocabulary), 32000, MAX_TOKENS, NULL},
    {"num_attention_heads", PT_SETTING_SIZE, AT(heads), 32, MAX_HEADS, NULL},
    {"num_key_value_heads", PT_SETTING_DERIVED_SIZE, AT(kv_heads), 8, MAX_HEADS, NULL},
    {"head_dim", PT_SETTING_DERIVED_SIZE, AT(head_size), 0, PT_MAX_WIDTH, NULL},
    {"intermediate_size", PT_SETTING_SIZE, AT(ffn), 14336, PT_MAX_WIDTH, NULL},
    {"num_local_experts", PT_SETTING_SIZE, AT(experts), 8, MAX_EXPERTS, "num_experts"},
    {"num_experts_per_tok", PT_SETTING_SIZE, AT(top_k), 2, MAX_EXPERTS, NULL},
    {"max_position_embeddings", PT_SETTING_SIZE, AT(positions), 131072, PT_MAX_POSITIONS, NULL},
    {"tie_word_embeddings", PT_SETTING_FLAG, AT(tied), false, 1, NULL},
    {"attention_dropout", PT_SETTING_DROPOUT, AT(dropout), 0, 1, NULL},
    {"rms_norm_eps", PT_SETTING_POSITIVE, AT(norm_epsilon), 1e-5, 1, NULL},
    {"initializer_range", PT_SETTING_WEIGHT, AT(init_deviation), 0.02, 1, NULL},
    {"router_aux_loss_coef", PT_SETTING_WEIGHT, AT(balance_weight), 0.001, 1000, NULL},
    {0},
};

static const struct pt_setting gpt2_settings[] = {
    {"n_layer", PT_SETTING_SIZE, AT(layers), 12, MAX_LAYERS, "num_hidden_layers"},
    {"n_embd", PT_SETTING_SIZE, AT(hidden), 768, PT_MAX_WIDTH, "hidden_size"},
    {"vocab_size", PT_SETTING_SIZE, AT(vocabulary), 50257, MAX_TOKENS, NULL},
    {"n_head", PT_SETTING_SIZE, AT(heads), 12, MAX_HEADS, "num_attention_heads"},
    {"n_inner", PT_SETTING_DERIVED_SIZE, AT(ffn), 0, PT_MAX_WIDTH, NULL},
    {"n_positions", PT_SETTING_SIZE, AT(positions), 1024, MAX_TOKENS, "max_position_embeddings"},
    {"tie_word_embeddings", PT_SETTING_FLAG, AT(tied), true, 1, NULL},
    {"attn_pdrop", PT_SETTING_DROPOUT, AT(dropout), 0.1, 1, NULL},
    {"embd_pdrop", PT_SETTING_DROPOUT, AT(dropout), 0.1, 1, NULL},
    {"resid_pdrop", PT_SETTING_DROPOUT, AT(dropout), 0.1, 1, NULL},
    {"layer_norm_epsilon", PT_SETTING_POSITIVE, AT(norm_epsilon), 1e-5, 1, NULL},
    {"initializer_range", PT_SETTING_WEIGHT, AT(init_deviation), 0.02, 1, NULL},
    {0},
};

static const struct pt_restriction llama_restrictions[] = {
    {"hidden_act", "[\"silu\", \"swish\"]"},
    {"rope_interleaved", "[false]"},
    {0},
};

static const struct pt_restriction mixtral_restrictions[] = {
    {"hidden_act", "[\"silu\", \"swish\"]"},
    {"router_jitter_noise", "[0]"},
    {"attention_bias", "[false]"},
    {"mlp_bias", "[false]"},
    {0},
};

static const struct pt_restriction gpt2_restrictions[] = {
    /* All are the tanh form. Plain "gelu" is the exact one, which differs by up to 5e-4. */
    {"activation_function", "[\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_python_tanh\", "
                            "\"gelu_fast\", \"gelu_accurate\"]"},
    {"scale_attn_weights", "[true]"},
    {"scale_attn_by_inverse_layer_idx", "[false]"},
    {0},
};

const struct pt_family_description *pt_family_describe(enum pt_family family)
{
    static const struct pt_family_description families[PT_FAMILIES] = {
        [PT_LLAMA] = {.name = "llama",
                      .fixed = {.family = PT_LLAMA, .gated = true},
                      .settings = llama_settings,
                      .restrictions = llama_restrictions,
                      .rope_theta = 1e4},
        [PT_MIXTRAL] = {.name = "mixtral",
                        .fixed = {.family = PT_MIXTRAL, .gated = true},
                        .settings = mixtral_settings,
                        .restrictions = mixtral_restrictions,
                        .rope_theta = 1e6},
        [PT_GPT2] = {.name = "gpt2",
                     .fixed = {.family = PT_GPT2,
                               .learned_positions = true,
                               .layer_norm = true,
                               .attention_bias = true,
                               .mlp_bias = true},
                     .settings = gpt2_settings,
                     .restrictions = gpt2_restrictions},
    };
    return &families[family];
}

const char *pt_family_name(enum pt_family family)
{
    return pt_family_describe(family)->name;
}
