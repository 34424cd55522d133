#include "tests/common/unit.h"

#include <limits.h>

#include "common/arithmetic.h"
#include "model/tensors.h"
#include "tests/common/scratch.h"
#include "tests/model/configs.h"

static void published_configs_are_read(void **state)
{
    (void)state;
    const struct {
        const char *name;
        int layers, kv_heads, head_dim;
        double theta, factor;
    } models[] = {
        {"models/gpt2.json", 12, 12, 64, 0, 0},
        {"models/llama-2-7b.json", 32, 32, 128, 1e4, 0},
        {"models/llama-3.1-8b.json", 32, 8, 128, 5e5, 8},
        {"models/llama-3.1-70b.json", 80, 8, 128, 5e5, 8},
        {"models/llama-3.1-405b.json", 126, 8, 128, 5e5, 8},
        {"models/llama-3.2-1b.json", 16, 8, 64, 5e5, 32},
        {"models/mistral-7b-instruct-v0.3.json", 32, 8, 128, 1e6, 0},
        {"models/qwen2.5-7b.json", 28, 4, 128, 1e6, 0},
        {"models/qwen3-8b.json", 36, 8, 128, 1e6, 0},
        {"models/qwen3-30b-a3b.json", 48, 4, 128, 1e6, 0},
        {"models/qwen3-235b-a22b.json", 94, 4, 128, 1e6, 0},
        {"models/mixtral-8x7b.json", 32, 8, 128, 1e6, 0},
        {"models/smollm2-135m.json", 30, 3, 64, 1e5, 0},
    };
    char path[PATH_MAX];
    for (int i = 0; i < PT_COUNT(models); i++) {
        struct pt_model model = read_path(shared_path(path, models[i].name));
        assert_int_equal(model.layers, models[i].layers);
        assert_int_equal(model.specs[0].attention.kv_heads, models[i].kv_heads);
        assert_int_equal(model.specs[0].attention.head_dim, models[i].head_dim);
        assert_true(model.specs[0].attention.rope.theta == models[i].theta &&
                    model.specs[0].attention.rope.factor == models[i].factor);
        struct pt_error error;
        assert_int_equal(pt_model_check_trainable(&model, &error), 0);
    }
}

/* The totals are transformers' own. The makers round the active ones to 12.9, 3.3, 22 and 37 B. */
static void parameters_are_counted_as_published(void **state)
{
    (void)state;
    const struct {
        const char *name;
        int64_t all, active;
    } models[] = {
        {"models/gpt2.json", 124439808, 0},
        {"models/smollm2-135m.json", 134515008, 0},
        {"models/llama-2-7b.json", 6738415616, 0},
        {"models/llama-3.2-1b.json", 1235814400, 0},
        {"models/llama-3.1-8b.json", 8030261248, 0},
        {"models/llama-3.1-70b.json", 70553706496, 0},
        {"models/llama-3.1-405b.json", 405853388800, 0},
        {"models/mistral-7b-instruct-v0.3.json", 7248023552, 0},
        {"models/qwen2.5-7b.json", 7615616512, 0},
        {"models/qwen3-8b.json", 8190735360, 0},
        {"models/mixtral-8x7b.json", 46702792704, 12879925248},
        {"models/qwen3-30b-a3b.json", 30532122624, 3353032704},
        {"models/qwen3-235b-a22b.json", 235093634560, 22190763520},
        {"models/deepseek-v3.json", 671026404352, 37552282624},
    };
    char path[PATH_MAX];
    for (int i = 0; i < PT_COUNT(models); i++) {
        struct pt_model model = read_path(shared_path(path, models[i].name));
        int64_t all = models[i].all, active = models[i].active ? models[i].active : all;
        assert_int_equal(pt_model_parameter_count(&model), all);
        assert_int_equal(pt_model_active_parameter_count(&model), active);
        struct pt_model_sizes sizes = pt_model_sizes_of(&model);
        assert_int_equal(sizes.dense_parameters + sizes.expert_parameters, all);
        assert_int_equal(sizes.expert_parameters * model.specs[0].mlp.top_k,
                         (active - sizes.dense_parameters) * model.specs[0].mlp.experts);
    }
}

/* An untied embedding is only looked up, so it adds parameters and no FLOPs. */
static void flops_count_matmuls_and_not_lookups(void **state)
{
    (void)state;
    struct pt_model untied = read_config("llama", "'tie_word_embeddings': false");
    struct pt_model tied = read_config("llama", "'tie_word_embeddings': true");
    struct pt_counts counts = pt_model_counts(&untied, 0);
    double table = (double)untied.vocabulary * untied.hidden;
    assert_int_equal(counts.parameters - pt_model_counts(&tied, 0).parameters, table);
    assert_int_equal(counts.flops, pt_model_counts(&tied, 0).flops);
    assert_int_equal(counts.flops, 6 * (counts.parameters - table));
}

struct tally {
    struct pt_model model;
    int64_t parameters;
};

static int count_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    (void)error;
    struct tally *tally = context;
    struct pt_shape shape = tensor.shape;
    tally->parameters += shape.rows * shape.cols;
    return 0;
}

static void the_count_is_the_sum_of_the_tensors(void **state)
{
    (void)state;
    const char *types[] = {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gpt2"};
    for (int i = 0; i < PT_COUNT(types); i++) {
        struct tally tally = {
            .model = read_config(types[i], "'attention_bias': true, 'mlp_bias': true")};
        assert_int_equal(pt_canonical_each(&tally.model, count_tensor, &tally, NULL), 0);
        assert_int_equal(pt_model_parameter_count(&tally.model), tally.parameters);
    }
}

static void parts_without_roles_are_counted_as_transformers_does(void **state)
{
    (void)state;
    const struct {
        const char *type, *members;
        int64_t count;
    } cases[] = {
        {"deepseek_v3",
         "'q_lora_rank': null, 'n_shared_experts': 2, 'num_hidden_layers': 5, "
         "'attention_bias': true",
         27343508800},
        {"deepseek_v3", "'num_hidden_layers': 2, 'attention_bias': true", 3020350592},
        {"qwen3_moe", "'decoder_sparse_step': 2, 'mlp_only_layers': [1, 2], 'attention_bias': true",
         7986430976},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model model = read_config(cases[i].type, cases[i].members);
        assert_int_equal(pt_model_parameter_count(&model), cases[i].count);
    }
}

static void models_are_compared_by_shape(void **state)
{
    (void)state;
    struct pt_error error;
    struct pt_model a = read_config("llama", "");
    struct pt_model b = read_config("llama", "'max_position_embeddings': 9, 'rope_theta': 5");
    assert_int_equal(pt_model_compare(&a, &b, &error), 0);
    b = read_config("llama", "'num_key_value_heads': 8");
    assert_int_equal(pt_model_compare(&a, &b, &error), -1);
    assert_contains(error.message, "key-value heads (32 and 8)");
    b = read_config("gpt2", "");
    assert_int_equal(pt_model_compare(&a, &b, &error), -1);
    assert_contains(error.message, "(llama and gpt2)");
    a = read_config("gpt2", "'n_positions': 9");
    assert_int_equal(pt_model_compare(&a, &b, &error), -1);
    assert_contains(error.message, "positions (9 and 1024)");
    a = read_config("deepseek_v3", "");
    b = read_config("deepseek_v3", "'q_lora_rank': null");
    assert_int_equal(pt_model_compare(&a, &b, &error), -1);
    assert_contains(error.message, "q_lora_rank (1536 and 0)");
}

static void degrees_must_fit_the_model(void **state)
{
    (void)state;
    const struct {
        int tp, pp, ep, experts;
        const char *message;
    } cases[] = {
        {2, 5, 3, 6, NULL},
        {12, 1, 1, 0, NULL},
        {5, 1, 1, 0, "tp=5 does not divide the model's 12 attention heads; use 1, 2, 4 or 12"},
        {6, 1, 1, 0, "4 key-value heads; use 1, 2, 4 or 12"},
        {1, 6, 1, 0, "pp=6 is more than the model's 5 layers"},
        {1, 1, 2, 0, "ep=2 needs experts"},
        {1, 1, 4, 6, "6 experts; use 1, 2, 3 or 6"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_model m = {.layers = 5,
                             .specs[0].attention.heads = 12,
                             .specs[0].attention.kv_heads = 4,
                             .specs[0].mlp.experts = cases[i].experts};
        struct pt_degrees degrees = {cases[i].tp, 1, 12, cases[i].pp, cases[i].ep};
        struct pt_error error;
        assert_int_equal(pt_model_check_degrees(&m, &degrees, &error), cases[i].message ? -1 : 0);
        if (cases[i].message)
            assert_contains(error.message, cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flops_count_matmuls_and_not_lookups),
        cmocka_unit_test(published_configs_are_read),
        cmocka_unit_test(parameters_are_counted_as_published),
        cmocka_unit_test(the_count_is_the_sum_of_the_tensors),
        cmocka_unit_test(parts_without_roles_are_counted_as_transformers_does),
        cmocka_unit_test(models_are_compared_by_shape),
        cmocka_unit_test(degrees_must_fit_the_model),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
