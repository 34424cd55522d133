/* The keys, defaults and limits of each family. The defaults are those of transformers. */
#include "model/config_tables.h"

#define AT(field) offsetof(struct pt_model, field)

enum { MAX_HEADS = 1 << 12, MAX_EXPERTS = 1 << 14, MAX_TOKENS = 1 << 24 };

// clang-format off
/* The keys of all that descend from Llama, with a family's own defaults. */
#define DECODER(depth, width, tokens, query_heads, key_heads, length, epsilon)                     \
    {"num_hidden_layers", PT_SETTING_SIZE, AT(layers), depth, PT_MAX_LAYERS, NULL},                \
    {"hidden_size", PT_SETTING_SIZE, AT(hidden), width, PT_MAX_WIDTH, NULL},                       \
    {"vocab_size", PT_SETTING_SIZE, AT(vocabulary), tokens, MAX_TOKENS, NULL},                     \
    {"num_attention_heads", PT_SETTING_SIZE, AT(heads), query_heads, MAX_HEADS, NULL},             \
    {"num_key_value_heads", PT_SETTING_DERIVED_SIZE, AT(kv_heads), key_heads, MAX_HEADS, NULL},    \
    {"max_position_embeddings", PT_SETTING_SIZE, AT(positions), length, PT_MAX_POSITIONS, NULL},   \
    {"rms_norm_eps", PT_SETTING_POSITIVE, AT(norm_epsilon), epsilon, 1, NULL},                     \
    {"tie_word_embeddings", PT_SETTING_FLAG, AT(tied), false, 1, NULL},                            \
    {"attention_dropout", PT_SETTING_DROPOUT, AT(dropout), 0, 1, NULL},                            \
    {"initializer_range", PT_SETTING_WEIGHT, AT(init_deviation), 0.02, 1, NULL}

#define WIDTH(key, field, fallback) {key, PT_SETTING_SIZE, AT(field), fallback, PT_MAX_WIDTH, NULL}

#define HEAD_SIZE(fallback)                                                                        \
    {"head_dim", PT_SETTING_DERIVED_SIZE, AT(head_dim), fallback, PT_MAX_WIDTH, NULL}

#define ATTENTION_BIAS                                                                             \
    {"attention_bias", PT_SETTING_FLAG, AT(attention_bias), false, 1, NULL},                       \
    {"attention_bias", PT_SETTING_FLAG, AT(projection_bias), false, 1, NULL}

#define EXPERTS(key, alias, count, chosen)                                                         \
    {key, PT_SETTING_SIZE, AT(experts), count, MAX_EXPERTS, alias},                                \
    {"num_experts_per_tok", PT_SETTING_SIZE, AT(top_k), chosen, MAX_EXPERTS, NULL}
// clang-format on

static const struct pt_setting llama_settings[] = {
    DECODER(32, 4096, 32000, 32, 0, 2048, 1e-6),
    HEAD_SIZE(0),
    WIDTH("intermediate_size", ffn, 11008),
    ATTENTION_BIAS,
    {"mlp_bias", PT_SETTING_FLAG, AT(mlp_bias), false, 1, NULL},
    {0},
};

static const struct pt_setting mistral_settings[] = {
    DECODER(32, 4096, 32000, 32, 8, 131072, 1e-6),
    HEAD_SIZE(0),
    WIDTH("intermediate_size", ffn, 14336),
    {0},
};

static const struct pt_setting mixtral_settings[] = {
    DECODER(32, 4096, 32000, 32, 8, 131072, 1e-5),
    HEAD_SIZE(0),
    WIDTH("intermediate_size", ffn, 14336),
    EXPERTS("num_local_experts", "num_experts", 8, 2),
    {"router_aux_loss_coef", PT_SETTING_WEIGHT, AT(balance_weight), 0.001, 1000, NULL},
    {0},
};

static const struct pt_setting qwen2_settings[] = {
    DECODER(32, 4096, 151936, 32, 32, 32768, 1e-6),
    HEAD_SIZE(0),
    WIDTH("intermediate_size", ffn, 22016),
    {0},
};

static const struct pt_setting qwen3_settings[] = {
    DECODER(32, 4096, 151936, 32, 32, 32768, 1e-6),
    HEAD_SIZE(128),
    WIDTH("intermediate_size", ffn, 22016),
    ATTENTION_BIAS,
    {0},
};

static const struct pt_setting qwen3_moe_settings[] = {
    DECODER(24, 2048, 151936, 32, 4, 32768, 1e-6),
    HEAD_SIZE(0),
    WIDTH("intermediate_size", dense_ffn, 6144),
    WIDTH("moe_intermediate_size", ffn, 768),
    ATTENTION_BIAS,
    EXPERTS("num_experts", "num_local_experts", 128, 8),
    {"norm_topk_prob", PT_SETTING_NEGATED_FLAG, AT(raw_gates), false, 1, NULL},
    {"router_aux_loss_coef", PT_SETTING_WEIGHT, AT(balance_weight), 0.001, 1000, NULL},
    {0},
};

static const struct pt_setting deepseek_v3_settings[] = {
    DECODER(61, 7168, 129280, 128, 128, 4096, 1e-6),
    {"q_lora_rank", PT_SETTING_COUNT, AT(latent.query_rank), 1536, PT_MAX_WIDTH, NULL},
    WIDTH("kv_lora_rank", latent.kv_rank, 512),
    WIDTH("qk_nope_head_dim", latent.plain_size, 128),
    WIDTH("qk_rope_head_dim", latent.rotary_size, 64),
    WIDTH("v_head_dim", latent.value_size, 128),
    WIDTH("intermediate_size", dense_ffn, 18432),
    WIDTH("moe_intermediate_size", ffn, 2048),
    ATTENTION_BIAS,
    EXPERTS("n_routed_experts", "num_local_experts", 256, 8),
    {"n_shared_experts", PT_SETTING_COUNT, AT(shared_experts), 1, MAX_EXPERTS, NULL},
    {"norm_topk_prob", PT_SETTING_NEGATED_FLAG, AT(raw_gates), true, 1, NULL},
    {"first_k_dense_replace", PT_SETTING_COUNT, AT(dense_layers), 3, PT_MAX_LAYERS, NULL},
    {"num_mtp_layers", PT_SETTING_COUNT, AT(prediction_layers), 1, PT_MAX_LAYERS,
     "num_nextn_predict_layers"},
    {0},
};

static const struct pt_setting gpt2_settings[] = {
    {"n_layer", PT_SETTING_SIZE, AT(layers), 12, PT_MAX_LAYERS, "num_hidden_layers"},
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

static const struct pt_restriction qwen_restrictions[] = {
    {"hidden_act", "[\"silu\", \"swish\"]"},
    {"mlp_bias", "[false]"},
    {0},
};

static const struct pt_restriction mistral_restrictions[] = {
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
                        .restrictions = mistral_restrictions,
                        .rope_theta = 1e6,
                        .window_rule = PT_WINDOW_ALWAYS},
        [PT_GPT2] = {.name = "gpt2",
                     .fixed = {.family = PT_GPT2,
                               .learned_positions = true,
                               .layer_norm = true,
                               .attention_bias = true,
                               .projection_bias = true,
                               .mlp_bias = true},
                     .settings = gpt2_settings,
                     .restrictions = gpt2_restrictions},
        [PT_MISTRAL] = {.name = "mistral",
                        .fixed = {.family = PT_MISTRAL, .gated = true},
                        .settings = mistral_settings,
                        .restrictions = mistral_restrictions,
                        .rope_theta = 1e4,
                        .window = 4096,
                        .window_rule = PT_WINDOW_ALWAYS,
                        .layer_types = true},
        [PT_QWEN2] = {.name = "qwen2",
                      .fixed = {.family = PT_QWEN2, .gated = true, .attention_bias = true},
                      .settings = qwen2_settings,
                      .restrictions = qwen_restrictions,
                      .rope_theta = 1e4,
                      .window = 4096,
                      .window_rule = PT_WINDOW_LATE,
                      .layer_types = true},
        [PT_QWEN3] = {.name = "qwen3",
                      .fixed = {.family = PT_QWEN3, .gated = true, .head_norm = true},
                      .settings = qwen3_settings,
                      .restrictions = qwen_restrictions,
                      .rope_theta = 1e4,
                      .window = 4096,
                      .window_rule = PT_WINDOW_LATE,
                      .layer_types = true},
        [PT_QWEN3_MOE] = {.name = "qwen3_moe",
                          .fixed = {.family = PT_QWEN3_MOE, .gated = true, .head_norm = true},
                          .settings = qwen3_moe_settings,
                          .restrictions = qwen_restrictions,
                          .rope_theta = 1e4,
                          .window = 4096,
                          .window_rule = PT_WINDOW_SWITCHED},
        [PT_DEEPSEEK_V3] = {.name = "deepseek_v3",
                            .fixed = {.family = PT_DEEPSEEK_V3, .gated = true},
                            .settings = deepseek_v3_settings,
                            .restrictions = llama_restrictions,
                            .rope_theta = 1e4},
    };
    return &families[family];
}

const char *pt_family_name(enum pt_family family)
{
    return pt_family_describe(family)->name;
}
