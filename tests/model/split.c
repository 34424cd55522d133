/* The split of the layers that a job gets without split=. */
#include "tests/common/unit.h"

#include <math.h>

#include "common/arithmetic.h"
#include "model/tensors.h"
#include "tests/common/scratch.h"
#include "tests/model/configs.h"

#define SMOLLM2                                                                                    \
    "'num_hidden_layers': 30, 'hidden_size': 576, 'intermediate_size': 1536, "                     \
    "'num_attention_heads': 9, 'num_key_value_heads': 3, 'vocab_size': 49152"

static void a_heavy_head_or_layer_takes_the_place_of_others(void **state)
{
    (void)state;
    static const struct {
        const char *type, *members;
        int stages, vpp;
        const char *split;
    } cases[] = {
        {"llama", SMOLLM2, 1, 1, "30"},
        {"llama", SMOLLM2, 2, 1, "18:12"},
        {"llama", SMOLLM2, 2, 2, "9:9:9:3"},
        {"llama", SMOLLM2, 30, 1, "1x30"},
        {"llama", "", 2, 1, "16:16"},
        {"llama", "", 5, 1, "6:6:7:7:6"},
        {"qwen3_moe", "'mlp_only_layers': [0, 1], 'intermediate_size': 100000, 'vocab_size': 8", 2,
         1, "2:22"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        char text[PT_PARTITION_TEXT_SIZE], wanted[PT_PARTITION_TEXT_SIZE];
        struct pt_model model = read_config(cases[i].type, cases[i].members);
        struct pt_partition expected,
            split = pt_default_split(&model, 1024, cases[i].stages, cases[i].vpp);
        assert_true(pt_partition_parse(cases[i].split, &expected));
        assert_string_equal(pt_partition_format(&split, text),
                            pt_partition_format(&expected, wanted));
    }
}

static double busiest(const struct pt_model *model, const int *counts, int stages, int chunks)
{
    double flops[64] = {0}, most = 0;
    for (int chunk = 0, layer = 0; chunk < chunks; chunk++) {
        for (int end = layer + counts[chunk] + (chunk == chunks - 1); layer < end; layer++)
            flops[chunk % stages] += pt_unit_counts(model, pt_model_unit(model, layer), 8192).flops;
        most = fmax(most, flops[chunk % stages]);
    }
    return most;
}

static void every_chunk_has_a_layer_and_no_split_is_worse_than_even(void **state)
{
    (void)state;
    static const char *const types[] = {"gpt2", "gemma3_text", "gpt_oss", "deepseek_v3",
                                        "qwen3_next"};
    for (int i = 0; i < PT_COUNT(types); i++) {
        struct pt_model model = read_config(types[i], "");
        for (int stages = 2; stages <= model.layers; stages++) {
            for (int chunks = stages; chunks <= model.layers; chunks += stages) {
                struct pt_partition split = pt_default_split(&model, 8192, stages, chunks / stages);
                int counts[64], even[64];
                assert_int_equal(pt_partition_length(&split), chunks);
                assert_int_equal(pt_partition_sum(&split, chunks), model.layers);
                for (int chunk = 0, left = chunks - 1; chunk < chunks; chunk++, left--) {
                    counts[chunk] = pt_partition_at(&split, chunk);
                    even[chunk] = model.layers / chunks + (left && left <= model.layers % chunks);
                    assert_true(counts[chunk] >= 1);
                }
                assert_true(busiest(&model, counts, stages, chunks) <=
                            busiest(&model, even, stages, chunks));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_heavy_head_or_layer_takes_the_place_of_others),
        cmocka_unit_test(every_chunk_has_a_layer_and_no_split_is_worse_than_even),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
