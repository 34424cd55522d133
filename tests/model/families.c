/* Families' sizes and layers, above all of those that are only planned. */
#include "tests/common/unit.h"

#include "common/arithmetic.h"
#include "model/modules/attention.h"
#include "model/tensors.h"
#include "tests/common/scratch.h"
#include "tests/model/configs.h"

/* The counts are transformers' own, of the text model. */
static void parameters_are_counted_as_transformers_does(void **state)
{
    (void)state;
    static const struct {
        int64_t parameters;
        const char *type, *members;
    } models[] = {
        /* gpt-oss-120b */
        {116829156672, "gpt_oss", ""},
        /* gpt-oss-20b */
        {20914757184, "gpt_oss", "'num_hidden_layers': 24, 'num_local_experts': 32"},
        /* glm-4.5 */
        {352797814784, "glm4_moe",
         "'num_hidden_layers': 92, 'hidden_size': 5120, 'vocab_size': 151552, "
         "'num_attention_heads': 96, 'num_key_value_heads': 8, 'head_dim': 128, "
         "'intermediate_size': 12288, 'moe_intermediate_size': 1536, 'n_routed_experts': 160, "
         "'first_k_dense_replace': 3, 'attention_bias': true, 'use_qk_norm': true"},
        /* gemma-3-27b */
        {27009346304, "gemma3",
         "'text_config': {'model_type': 'gemma3_text', 'num_hidden_layers': 62, "
         "'hidden_size': 5376, 'num_attention_heads': 32, 'num_key_value_heads': 16, "
         "'head_dim': 128, 'intermediate_size': 21504, 'sliding_window': 1024, "
         "'rope_scaling': {'rope_type': 'linear', 'factor': 8.0}}"},
        /* phi-4 */
        {14659507200, "phi3",
         "'num_hidden_layers': 40, 'hidden_size': 5120, 'vocab_size': 100352, "
         "'num_attention_heads': 40, 'num_key_value_heads': 10, 'intermediate_size': 17920"},
        /* olmo-3-7b */
        {7298011136, "olmo3", "'vocab_size': 100278"},
        /* smollm3-3b */
        {3075098624, "smollm3", ""},
        /* kimi-k2 */
        {1026408209408, "kimi_k2",
         "'num_hidden_layers': 61, 'hidden_size': 7168, 'vocab_size': 163840, "
         "'num_attention_heads': 64, 'num_key_value_heads': 64, 'n_routed_experts': 384, "
         "'first_k_dense_replace': 1, 'n_group': 1, 'topk_group': 1, "
         "'num_nextn_predict_layers': 0"},
        /* kimi-k2.5 */
        {1026408209408, "kimi_k25",
         "'tie_word_embeddings': false, 'text_config': {'model_type': 'kimi_k2', "
         "'num_hidden_layers': 61, 'hidden_size': 7168, 'vocab_size': 163840, "
         "'num_attention_heads': 64, 'num_key_value_heads': 64, 'n_routed_experts': 384, "
         "'first_k_dense_replace': 1, 'n_group': 1, 'topk_group': 1, "
         "'num_nextn_predict_layers': 0}"},
        /* mistral-small-3.1 */
        {23572403200, "mistral3",
         "'text_config': {'model_type': 'mistral', 'num_hidden_layers': 40, 'hidden_size': 5120,"
         " 'vocab_size': 131072, 'num_attention_heads': 32, 'num_key_value_heads': 8, "
         "'head_dim': 128, 'intermediate_size': 32768, 'sliding_window': null}"},
        /* qwen2-57b-a14b */
        {57408658944, "qwen2_moe",
         "'num_hidden_layers': 28, 'hidden_size': 3584, 'vocab_size': 151936, "
         "'num_attention_heads': 28, 'num_key_value_heads': 4, 'num_experts': 64, "
         "'num_experts_per_tok': 8, 'moe_intermediate_size': 2560, "
         "'shared_expert_intermediate_size': 20480"},
        /* qwen3-next-80b-a3b */
        {79674391296, "qwen3_next", ""},
        /* qwen3.5-9b */
        {8953803264, "qwen3_5",
         "'text_config': {'model_type': 'qwen3_5_text', "
         "'rope_parameters': {'rope_type': 'default', 'rope_theta': 10000000.0, "
         "'mrope_section': [11, 11, 10], 'partial_rotary_factor': 0.25}}"},
        /* qwen3.5-35b-a3b */
        {34660610688, "qwen3_5_moe", "'text_config': {'model_type': 'qwen3_5_moe_text'}"},
        /* llama-4-scout */
        {107769861120, "llama4",
         "'text_config': {'model_type': 'llama4_text', 'no_rope_layers': [], "
         "'rope_scaling': {'rope_type': 'llama3', 'factor': 16.0, 'low_freq_factor': 1.0, "
         "'high_freq_factor': 1.0, 'original_max_position_embeddings': 8192, "
         "'rope_theta': 500000.0}}"},
        /* llama-4-maverick */
        {400711848960, "llama4",
         "'text_config': {'model_type': 'llama4_text', 'num_local_experts': 128, "
         "'interleave_moe_layer_step': 2, 'use_qk_norm': false}"},
        /* Shapes that nobody has published. */
        {1657812992, "qwen2_moe",
         "'num_hidden_layers': 6, 'decoder_sparse_step': 2, 'mlp_only_layers': [1], "
         "'qkv_bias': false, 'use_sliding_window': true, 'max_window_layers': 3, "
         "'tie_word_embeddings': true"},
        {5713878176, "qwen3_next",
         "'num_hidden_layers': 5, 'full_attention_interval': 2, 'mlp_only_layers': [0, 1], "
         "'attention_bias': true, 'linear_key_head_dim': 48, 'linear_num_value_heads': 48, "
         "'linear_conv_kernel_dim': 3"},
        {7416990720, "llama4_text",
         "'num_hidden_layers': 5, 'moe_layers': [0, 3], 'attention_bias': true, "
         "'attention_chunk_size': null"},
        {2471055744, "qwen3_5_text",
         "'num_hidden_layers': 2, 'layer_types': ['linear_attention', 'linear_attention']"},
    };
    for (int i = 0; i < PT_COUNT(models); i++) {
        struct pt_model model = read_config(models[i].type, models[i].members);
        assert_int_equal(pt_model_parameter_count(&model), models[i].parameters);
    }
}

static double layer_flops(const struct pt_model *model, int layer, int seq)
{
    return pt_unit_counts(model, pt_model_unit(model, layer), seq).flops;
}

static void linear_attention_costs_the_same_at_any_length(void **state)
{
    (void)state;
    struct pt_model model = read_config("qwen3_next", "");
    assert_true(layer_flops(&model, 2, 1 << 10) == layer_flops(&model, 2, 1 << 18));
    assert_true(layer_flops(&model, 3, 1 << 10) < layer_flops(&model, 3, 1 << 18) / 10);
    assert_int_equal(pt_model_sizes_of(&model).kv_width, 2 * 256 / 4);

    struct pt_error error;
    model = read_config("qwen3_5_text", "'linear_num_key_heads': 2");
    assert_true(pt_model_check_degrees(&model, &(struct pt_degrees){4, 1, 1, 1, 1}, &error));
    assert_contains(error.message, "2 key heads of the model's linear attention; use 1 or 2");
}

static void llama_4_attends_within_chunks_where_it_has_rope(void **state)
{
    (void)state;
    struct pt_model model = read_config("llama4_text", "'interleave_moe_layer_step': 2");
    for (int i = 0; i < model.layers; i++) {
        const struct pt_layer_spec *layer = pt_model_layer(&model, i);
        assert_int_equal(layer->mlp.experts, i % 2 ? 16 : 0);
        assert_int_equal(layer->attention.rope.theta > 0, i % 4 != 3);
        assert_true(pt_mean_keys(&layer->attention, 32768) == (i % 4 != 3 ? 4096 : 16384));
    }
}

static void placement_takes_the_common_fields_of_any_family(void **state)
{
    (void)state;
    struct pt_model model;
    struct pt_error error;
    write_config("novel_vl", "'text_config': {'model_type': 'novel', 'n_layers': 6, 'd_model': 64, "
                             "'n_heads': 4, 'num_experts': 8, 'num_experts_per_tok': 2}");
    assert_int_equal(pt_model_read("config.json", &model, &error), -1);
    assert_contains(error.message, "text_config: model_type \"novel\" is not implemented");
    assert_int_equal(pt_model_read_any("config.json", &model, &error), 0);
    struct pt_model_sizes sizes = pt_model_sizes_of(&model);
    assert_true(!model.family && sizes.layers == 6 && sizes.hidden == 64 && sizes.top_k == 2);
    assert_int_equal(sizes.expert_parameters, 6 * 8 * 2 * 64 * 256);

    write_config("novel", "'n_layers': 6, 'd_model': 'wide'");
    assert_int_equal(pt_model_read_any("config.json", &model, &error), 0);
    assert_int_equal(model.layers, 0);
    write_config("llama", "'hidden_size': 0");
    assert_int_equal(pt_model_read_any("config.json", &model, &error), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_are_counted_as_transformers_does),
        cmocka_unit_test(linear_attention_costs_the_same_at_any_length),
        cmocka_unit_test(llama_4_attends_within_chunks_where_it_has_rope),
        cmocka_unit_test(placement_takes_the_common_fields_of_any_family),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
