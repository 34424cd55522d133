#include "tests/common/unit.h"

#include <sys/stat.h>

#include "common/arithmetic.h"
#include "model/family.h"
#include "model/portable.h"
#include "tests/common/scratch.h"
#include "tests/model/configs.h"

/* To follow any of these would pair saved weights with another model. */
static void assert_safe_advice(const char *message)
{
    static const char *const edits[] = {"; set ", "; remove", "; make ", "; lower ", "or null"};
    assert_contains(message, "; ");
    for (int i = 0; i < PT_COUNT(edits); i++)
        if (strstr(message, edits[i]))
            fail_msg("unsafe advice: %s", message);
}

static void assert_refused(const char *path, const char *part)
{
    struct pt_model model;
    struct pt_error error;
    if (!pt_model_read(path, &model, &error))
        fail_msg("accepted, instead of \"%s\"", part);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
    assert_safe_advice(error.message);
}

static void assert_only_planned(const struct pt_model *model, const char *part)
{
    struct pt_error error;
    if (!pt_model_check_trainable(model, &error))
        fail_msg("trainable, instead of \"%s\"", part);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
    assert_safe_advice(error.message);
}

/* Of the layers without experts, in a model that has some. */
static int dense_layers(struct pt_model model)
{
    return pt_model_experts(&model) ? model.layers - pt_model_expert_layers(&model) : 0;
}

static int dense_width(struct pt_model model)
{
    for (int i = 0; dense_layers(model) && i < model.layers; i++)
        if (!pt_model_layer(&model, i)->mlp.experts)
            return pt_model_layer(&model, i)->mlp.width;
    return 0;
}

static void missing_keys_take_transformers_defaults(void **state)
{
    (void)state;
    struct pt_model m = read_config("llama", "");
    assert_true(!strcmp(pt_model_type(&m), "llama") && m.layers == 32 && m.hidden == 4096 &&
                m.specs[0].mlp.width == 11008);
    assert_true(m.specs[0].attention.kv_heads == 32 && m.specs[0].attention.head_dim == 128 &&
                m.positions == 2048 && !m.specs[0].mlp.experts);
    assert_true(m.specs[0].mlp.gated && !m.tied && !pt_model_has_dropout(&m) && !m.layer_norm &&
                !m.specs[0].attention.qkv_bias);
    assert_true(m.specs[0].attention.rope.theta == 1e4 && m.specs[0].attention.rope.factor == 0 &&
                m.norm_epsilon == 1e-6);

    m = read_config("mixtral", "");
    assert_true(m.specs[0].mlp.experts == 8 && m.specs[0].mlp.top_k == 2 &&
                m.specs[0].attention.kv_heads == 8 && m.specs[0].mlp.width == 14336);
    assert_true(m.specs[0].attention.rope.theta == 1e6 && m.norm_epsilon == 1e-5 &&
                m.balance_weight == 0.001);

    m = read_config("gpt2", "");
    assert_true(m.specs[0].mlp.width == 3072 && m.specs[0].attention.kv_heads == 12 &&
                m.specs[0].attention.head_dim == 64 && m.vocabulary == 50257);
    assert_true(m.tied && pt_model_has_dropout(&m) && m.layer_norm && m.learned_positions &&
                !m.specs[0].mlp.gated);
    assert_true(m.specs[0].attention.qkv_bias && m.specs[0].mlp.bias &&
                m.specs[0].attention.rope.theta == 0 && m.init_deviation == 0.02);
    assert_true(m.specs[0].attention.output_bias);
}

static void later_families_take_transformers_defaults(void **state)
{
    (void)state;
    struct pt_model m = read_config("mistral", "");
    assert_true(m.specs[0].attention.kv_heads == 8 && m.specs[0].mlp.width == 14336 &&
                m.specs[0].attention.window == 4096 && m.positions == 131072);
    assert_true(m.specs[0].attention.rope.theta == 1e4 && m.norm_epsilon == 1e-6 &&
                !m.specs[0].mlp.experts);

    m = read_config("qwen2", "'hidden_size': 64");
    assert_true(m.specs[0].attention.qkv_bias && !m.specs[0].attention.output_bias &&
                !m.specs[0].mlp.bias && !m.specs[0].attention.qk_norm);
    assert_true(m.specs[0].attention.head_dim == 2 && m.specs[0].mlp.width == 22016 &&
                m.vocabulary == 151936 && !m.specs[0].attention.window);

    m = read_config("qwen3", "'hidden_size': 64");
    assert_true(m.specs[0].attention.head_dim == 128 && m.specs[0].attention.qk_norm &&
                !m.specs[0].attention.qkv_bias && m.specs[0].attention.rope.theta == 1e4);
    m = read_config("qwen3", "'attention_bias': true");
    assert_true(m.specs[0].attention.qkv_bias && m.specs[0].attention.output_bias);

    m = read_config("qwen3_moe", "");
    assert_true(m.specs[0].attention.head_dim == 64 && m.specs[0].attention.qk_norm &&
                m.layers == 24 && m.specs[0].attention.kv_heads == 4);
    assert_true(m.specs[0].mlp.experts == 128 && m.specs[0].mlp.top_k == 8 &&
                m.specs[0].mlp.width == 768 && m.specs[0].mlp.raw_gates);
    assert_true(!dense_layers(m) && !dense_width(m) && m.balance_weight == 0.001);
    assert_false(read_config("qwen3_moe", "'norm_topk_prob': true").specs[0].mlp.raw_gates);

    m = read_config("deepseek_v3", "'head_dim': 64");
    assert_true(m.specs[0].attention.head_dim == 192 &&
                m.specs[0].attention.latent.value_dim == 128 &&
                m.specs[0].attention.latent.query_rank == 1536);
    assert_true(dense_layers(m) == 3 && dense_width(m) == 18432 && m.specs[0].mlp.width == 2048 &&
                !m.specs[0].mlp.raw_gates);
    assert_true(m.specs[0].mlp.shared_experts == 1 && m.prediction_layers == 1 &&
                m.specs[0].mlp.experts == 256);
}

#define WINDOWED "'use_sliding_window': true, 'num_hidden_layers': 2"
#define FIRST_SLIDES ", 'layer_types': ['sliding_attention', 'full_attention']"

static void a_window_applies_where_transformers_applies_it(void **state)
{
    (void)state;
    const struct {
        const char *type, *members;
        int first, last; /* the windows of those layers */
    } cases[] = {
        {"llama", "'sliding_window': 9", 0, 0},
        {"mistral", "", 4096, 4096},
        {"mistral", "'sliding_window': null", 0, 0},
        {"mistral", WINDOWED FIRST_SLIDES, 4096, 0},
        {"mixtral", "", 0, 0},
        {"mixtral", "'sliding_window': 9", 9, 9},
        {"mixtral", "'sliding_window': 9, " WINDOWED FIRST_SLIDES, 9, 9},
        {"qwen2", "'sliding_window': 9", 0, 0},
        {"qwen2", "'sliding_window': 0, 'use_sliding_window': false", 0, 0},
        {"qwen2", "'use_sliding_window': true", 0, 4096},
        {"qwen2", WINDOWED, 0, 0},
        {"qwen3", WINDOWED ", 'max_window_layers': 2", 0, 0},
        {"qwen3", WINDOWED ", 'max_window_layers': 1, 'layer_types': null", 0, 4096},
        {"qwen3", WINDOWED FIRST_SLIDES, 4096, 0},
        {"qwen3",
         WINDOWED ", 'max_window_layers': 0, 'layer_types': ['full_attention', 'full_attention']",
         0, 0},
        {"qwen3_moe", "'sliding_window': 9", 0, 0},
        {"qwen3_moe", WINDOWED ", 'max_window_layers': 2", 4096, 4096},
        {"qwen3_moe", WINDOWED FIRST_SLIDES, 4096, 4096},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model model = read_config(cases[i].type, cases[i].members);
        assert_int_equal(pt_model_layer(&model, 0)->attention.window, cases[i].first);
        assert_int_equal(pt_model_layer(&model, model.layers - 1)->attention.window, cases[i].last);
        assert_int_equal(model.specs[0].attention.window, pt_max(cases[i].first, cases[i].last));
    }
}

static void layers_without_experts_are_counted(void **state)
{
    (void)state;
    struct pt_model m =
        read_config("qwen3_moe", "'decoder_sparse_step': 2, 'mlp_only_layers': [0, 1, 1]");
    assert_true(dense_layers(m) == 13 && dense_width(m) == 6144);
    m = read_config("qwen3_moe", "'num_hidden_layers': 1, 'mlp_only_layers': [0]");
    assert_true(!m.specs[0].mlp.experts && !m.specs[0].mlp.top_k && !dense_layers(m) &&
                m.specs[0].mlp.width == 6144);
    m = read_config("deepseek_v3", "'num_hidden_layers': 2");
    assert_true(!m.specs[0].mlp.experts && !m.specs[0].mlp.shared_experts && !dense_layers(m) &&
                m.specs[0].mlp.width == 18432);
}

static void other_spellings_read_the_same(void **state)
{
    (void)state;
    assert_int_equal(
        read_config("mixtral", "'num_key_value_heads': null").specs[0].attention.kv_heads, 32);
    assert_int_equal(read_config("mixtral", "'num_experts': 4").specs[0].mlp.experts, 4);
    assert_int_equal(read_config("qwen3_moe", "'num_experts': 9").specs[0].mlp.experts, 9);
    assert_int_equal(read_config("qwen3_moe", "'num_local_experts': 9").specs[0].mlp.experts, 9);
    assert_int_equal(dense_layers(read_config("qwen3_moe", "'mlp_only_layers': null")), 0);
    assert_int_equal(read_config("deepseek_v3", "'num_mtp_layers': 0").prediction_layers, 0);
    assert_false(read_config("qwen3", "'attention_bias': null").specs[0].attention.qkv_bias);
    assert_int_equal(
        read_config("llama", "'hidden_size': 6.4e1, 'head_dim': null").specs[0].attention.head_dim,
        2);
    assert_int_equal(read_config("gpt2", "'hidden_size': 24, 'n_inner': null").specs[0].mlp.width,
                     96);
    assert_true(
        read_config("llama", "'mlp_bias': true, 'x': 1000000000000000000000").specs[0].mlp.bias);
    struct pt_model some = read_config("gpt2", "'embd_pdrop': 0, 'resid_pdrop': 0");
    struct pt_model none =
        read_config("gpt2", "'embd_pdrop': 0, 'resid_pdrop': 0, 'attn_pdrop': 0");
    assert_true(pt_model_has_dropout(&some));
    assert_false(pt_model_has_dropout(&none));

    scratch_write_text("config.json", "\xef\xbb\xbf{\r\n\"model_type\": \"gpt2\"\r\n}\r\n");
    struct pt_model here = read_path(".");
    assert_string_equal(pt_model_type(&here), "gpt2");
}

#define LLAMA3                                                                                     \
    "'factor': 8, 'low_freq_factor': 1, 'high_freq_factor': 4.0, "                                 \
    "'original_max_position_embeddings': 512"

static void rope_reads_the_same_from_every_version(void **state)
{
    (void)state;
    const char *versions[] = {
        "'rope_theta': 5e5, 'rope_scaling': {'type': 'llama3', " LLAMA3 "}",
        "'rope_theta': 500000, 'rope_scaling': {'rope_type': 'llama3', " LLAMA3 "}",
        "'rope_parameters': {'rope_type': 'llama3', 'rope_theta': 5e5, " LLAMA3 "}",
        "'rope_theta': 1, 'rope_scaling': null, "
        "'rope_parameters': {'rope_type': 'llama3', 'rope_theta': 5e5, " LLAMA3 "}",
    };
    for (int i = 0; i < PT_COUNT(versions); i++) {
        struct pt_rope_spec rope = read_config("llama", versions[i]).specs[0].attention.rope;
        assert_true(rope.theta == 5e5 && rope.factor == 8 && rope.original_positions == 512);
        assert_true(rope.low_frequency_factor == 1 && rope.high_frequency_factor == 4);
    }
    assert_true(read_config("llama", "'rope_parameters': {'rope_theta': 7}")
                    .specs[0]
                    .attention.rope.theta == 7);
}

static void two_spellings_of_rope_read_as_in_transformers_5(void **state)
{
    (void)state;
    struct pt_model m =
        read_config("llama", "'rope_theta': 3, 'rope_parameters': {'rope_theta': 7}");
    assert_true(m.specs[0].attention.rope.theta == 7);
    m = read_config("llama", "'rope_theta': 3, 'rope_parameters': {'rope_theta': 7}, "
                             "'rope_scaling': {'type': 'linear', 'factor': 2}");
    assert_true(m.specs[0].attention.rope.theta == 3 &&
                m.specs[0].attention.rope.type == PT_ROPE_LINEAR &&
                m.specs[0].attention.rope.factor == 2);
    m = read_config("llama", "'original_max_position_embeddings': 9, "
                             "'rope_scaling': {'type': 'llama3', " LLAMA3 "}");
    assert_int_equal(m.specs[0].attention.rope.original_positions, 9);
}

static void a_portable_config_suits_transformers_4_and_5(void **state)
{
    (void)state;
    write_config("qwen3_moe",
                 "'num_local_experts': 16, 'router_aux_loss_coef': 0, 'head_dim': null, "
                 "'hidden_act': null, 'rope_parameters': {'type': 'linear', 'factor': 2}");
    struct pt_model model = read_path("config.json");
    struct pt_error error;
    json_t *config = json_load_file("config.json", 0, NULL);
    assert_int_equal(pt_config_make_portable(config, &model, &error), 0);
    write_config("qwen3_moe",
                 "'num_experts': 16, 'num_local_experts': 16, 'router_aux_loss_coef': 0.0, "
                 "'head_dim': 64, 'rope_theta': 1e4, "
                 "'rope_scaling': {'rope_type': 'linear', 'factor': 2.0}, "
                 "'rope_parameters': {'rope_type': 'linear', 'factor': 2.0, 'rope_theta': 1e4}");
    json_t *expected = json_load_file("config.json", 0, NULL);
    assert_true(json_equal(config, expected));
    json_decref(config);
    json_decref(expected);
}

static void what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"falcon", "", "\"falcon\" is not implemented, only \"llama\", \"mixtral\""},
        {"dbrx", "", "another stack"},
        {"Llama", "", "write it in lower case"},
        {"llama", "'is_causal': null", "is_causal is null"},
        {"deepseek_v3", "'moe_layer_freq': 2", "moe_layer_freq is 2"},
        {"qwen3", "'num_hidden_layers': 1, 'layer_types': ['linear_attention']",
         "layer_types[0] is \"linear_attention\""},
        {"gpt2", "'add_cross_attention': true", "add_cross_attention"},
        {"gpt2", "'pruned_heads': {'0': [1]}", "pruned_heads"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_config(cases[i][0], cases[i][1]);
        assert_refused("config.json", cases[i][2]);
    }
}

static void what_only_the_worker_lacks_is_still_read(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"llama", "'rope_scaling': {'type': 'dynamic', 'factor': 2}",
         "rope_scaling: type is \"dynamic\""},
        {"qwen3", "'rope_parameters': {'rope_type': 'dynamic'}", "rope_type is \"dynamic\""},
        {"llama", "'partial_rotary_factor': 0.5", "partial_rotary_factor is 0.5"},
        {"llama", "'rope_parameters': {'partial_rotary_factor': 0.5}", "partial_rotary_factor"},
        {"llama", "'hidden_act': 'mish'", "hidden_act is \"mish\""},
        {"qwen2", "'hidden_act': 'relu'", "any other value gives another model"},
        {"llama", "'rope_interleaved': true", "rope_interleaved is true"},
        {"llama", "'quantization_config': {'bits': 4}", "quantization_config"},
        {"mixtral", "'router_jitter_noise': 0.01", "router_jitter_noise is 0.01"},
        {"gpt2", "'activation_function': 'relu'", "activation_function is \"relu\""},
        {"gpt2", "'scale_attn_by_inverse_layer_idx': true", "scale_attn_by_inverse_layer_idx"},
        {"gpt2", "'scale_attn_weights': false", "scale_attn_weights is false"},
        {"qwen2_moe", "", "another stack"},
        {"qwen3_next", "", "\"qwen3_next\" can be planned and placed"},
        {"qwen3_5_moe", "'text_config': {}", "\"qwen3_5_moe\" can be planned and placed"},
        {"llama4_text", "", "\"llama4_text\" can be planned and placed"},
        {"gemma3", "'text_config': {}",
         "multimodal, and only text models can be trained; load its language model into "
         "transformers' Gemma3ForCausalLM"},
        {"novel", "'text_config': {'model_type': 'qwen2'}", "\"novel\" is multimodal"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model model = read_config(cases[i][0], cases[i][1]);
        assert_only_planned(&model, cases[i][2]);
    }
}

static void what_the_worker_computes_is_trainable(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"qwen3", "'rope_parameters': {'rope_type': 'yarn', 'factor': 4}"},
        {"llama", "'hidden_act': 'gelu'"},
        {"gpt2", "'activation_function': 'gelu'"},
        {"qwen3_moe", "'mlp_only_layers': [3]"},
        {"deepseek_v3", ""},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model model = read_config(cases[i][0], cases[i][1]);
        struct pt_error error;
        assert_int_equal(pt_model_check_trainable(&model, &error), 0);
    }
}

static void impossible_values_are_refused(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"llama", "'num_attention_heads': 0", "num_attention_heads is 0; it must be a whole"},
        {"llama", "'hidden_size': -64", "hidden_size is -64"},
        {"llama", "'hidden_size': 64.5", "hidden_size is 64.5"},
        {"llama", "'hidden_size': null", "hidden_size is null"},
        {"llama", "'vocab_size': 4294967297", "vocab_size is 4294967297"},
        {"llama", "'rms_norm_eps': '1e-5'", "without quotes"},
        {"llama", "'rms_norm_eps': 0", "above 0"},
        {"llama", "'mlp_bias': 1", "true or false"},
        {"llama", "'hiden_size': 64", "\"hiden_size\" is unknown and hidden_size is missing"},
        {"llama", "'head_dim': 7", "RoPE turns pairs"},
        {"llama", "'head_dim': 65536", "32 heads of size 65536"},
        {"llama", "'num_key_value_heads': 5", "does not divide the 32 attention heads"},
        {"llama", "'rope_scaling': 2", "rope_scaling: not a JSON object"},
        {"llama", "'rope_scaling': {'factor': 2}", "rope_type is missing"},
        {"llama", "'rope_scaling': {'type': 'llama3', 'factor': 2}", "low_freq_factor is missing"},
        {"llama", "'rope_scaling': {'type': 'llama3', " LLAMA3 ", 'low_freq_factor': 4}",
         "be above"},
        {"mixtral", "'num_experts_per_tok': 9", "with only 8 experts"},
        {"mixtral", "'num_experts': 16384, 'intermediate_size': 1000000", "parameters"},
        {"mistral", "'sliding_window': 0", "sliding_window is 0"},
        {"qwen2", "'layer_types': ['full_attention']", "lists 1 layers of 32"},
        {"qwen3_moe", "'mlp_only_layers': 3", "not a list"},
        {"qwen3_moe", "'mlp_only_layers': [1, 24]", "mlp_only_layers[1] is not a layer"},
        {"qwen3_moe", "'decoder_sparse_step': 0", "decoder_sparse_step is 0"},
        {"deepseek_v3", "'n_shared_experts': -1", "from 0 to"},
        {"deepseek_v3", "'v_head_dim': 1e6, 'kv_lora_rank': 1e6", "128 heads of size 1000000"},
        {"deepseek_v3", "'v_head_dim': 8192, 'kv_lora_rank': 1e6, 'num_hidden_layers': 4096",
         "parameters"},
        {"llama4_text", "'moe_layers': [48]", "moe_layers[0] is not a layer from 0 to 47"},
        {"gpt2", "'n_head': 7", "7 attention heads do not divide the hidden size of 768"},
        {"gpt2", "'n_head': 4,", "line 1, column"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_config(cases[i][0], cases[i][1]);
        assert_refused("config.json", cases[i][2]);
    }
}

static void wrong_files_are_explained(void **state)
{
    (void)state;
    assert_refused("meta-llama/Llama-3.1-8B", "downloaded Hugging Face directory");
    assert_int_equal(mkdir("empty", 0700), 0);
    assert_refused("empty/", "empty/config.json");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", "a pipe");
    scratch_write("utf16.json", "\xff\xfe{\0}\0", 6);
    assert_refused("utf16.json", "UTF-8");
    scratch_write_text("blank.json", "\n");
    assert_refused("blank.json", "is empty");
    scratch_write_text("list.json", "[]");
    assert_refused("list.json", "model_type is missing");
    scratch_write_text("model.safetensors", "");
    assert_refused("model.safetensors", "give its directory");
}

static void differences_are_those_that_change_the_result(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"llama", "", "'initializer_range': 0.1, 'max_position_embeddings': 9", ""},
        {"llama", "'rope_theta': 5e5", "'rope_parameters': {'rope_theta': 500000}", ""},
        {"llama", "", "'rope_theta': 5e5, 'rms_norm_eps': 1e-5",
         "rope_theta (10000 then, 500000 now), rms_norm_eps (1e-06 then, 1e-05 now)"},
        {"llama", "",
         "'rope_scaling': {'type': 'llama3', 'factor': 8, 'low_freq_factor': 1, "
         "'high_freq_factor': 4}",
         "rope_type (default then, llama3 now)"},
        {"gpt2", "'attn_pdrop': 0", "'layer_norm_epsilon': 0.1",
         "layer_norm_epsilon (1e-05 then, 0.1 now), attention's dropout (0 then, 0.1 now)"},
        {"mistral", "", "'sliding_window': null", "sliding_window (4096 then, none now)"},
        {"qwen2", "'sliding_window': 8", "'sliding_window': 9", ""},
        {"qwen2", "'use_sliding_window': true",
         "'use_sliding_window': true, 'max_window_layers': 3",
         "layer_types[3] (full then, sliding now)"},
        {"qwen3_moe", "", "'norm_topk_prob': true, 'router_aux_loss_coef': 0",
         "norm_topk_prob (false then, true now), router_aux_loss_coef (0.001 then, 0 now)"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model then = read_config(cases[i][0], cases[i][1]);
        struct pt_model now = read_config(cases[i][0], cases[i][2]);
        char text[256];
        int count = pt_model_differences(&then, &now, text, sizeof text);
        assert_string_equal(text, cases[i][3]);
        assert_int_equal(count, (*text != '\0') + (strstr(text, "), ") != NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_keys_take_transformers_defaults),
        cmocka_unit_test(later_families_take_transformers_defaults),
        cmocka_unit_test(a_window_applies_where_transformers_applies_it),
        cmocka_unit_test(layers_without_experts_are_counted),
        cmocka_unit_test(other_spellings_read_the_same),
        cmocka_unit_test(rope_reads_the_same_from_every_version),
        cmocka_unit_test(two_spellings_of_rope_read_as_in_transformers_5),
        cmocka_unit_test(a_portable_config_suits_transformers_4_and_5),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(what_only_the_worker_lacks_is_still_read),
        cmocka_unit_test(what_the_worker_computes_is_trainable),
        cmocka_unit_test(impossible_values_are_refused),
        cmocka_unit_test(wrong_files_are_explained),
        cmocka_unit_test(differences_are_those_that_change_the_result),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
