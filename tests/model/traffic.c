#include "tests/topology/helpers.h"

#include "topology/placement/flows.h"

static const struct pt_model mixtral = {.layers = 32,
                                        .hidden = 4096,
                                        .vocabulary = 32000,
                                        .specs[0].attention.heads = 32,
                                        .specs[0].attention.kv_heads = 8,
                                        .specs[0].attention.head_dim = 128,
                                        .specs[0].mlp.width = 14336,
                                        .specs[0].mlp.experts = 8,
                                        .specs[0].mlp.top_k = 2,
                                        .positions = 32768,
                                        .specs[0].mlp.gated = true};

static void sizes_part_the_experts_from_the_rest_and_travel_as_text(void **state)
{
    (void)state;
    struct pt_model_sizes sizes = pt_model_sizes_of(&mixtral), copy;
    assert_int_equal(sizes.expert_parameters, INT64_C(32) * 8 * 3 * 4096 * 14336);
    assert_int_equal(sizes.dense_parameters + sizes.expert_parameters, 46702792704);

    char text[PT_SIZES_TEXT_SIZE];
    assert_true(pt_model_sizes_parse(pt_model_sizes_format(&sizes, text), &copy));
    assert_memory_equal(&copy, &sizes, sizeof sizes);
    const char *damaged[] = {"", "1 2 3 4 5 6", "1 2 3 4 5 6 7 8", "1 2 3 4 5 6 -7"};
    for (int i = 0; i < PT_COUNT(damaged); i++)
        assert_false(pt_model_sizes_parse(damaged[i], &copy));
}

static void bytes_follow_the_formulas(void **state)
{
    (void)state;
    /* A rank has 2 layers, and its tensor group 4 sequences of 50 tokens: 4,000 bytes in bf16. */
    struct pt_traffic_job job = {.sizes = {.layers = 4,
                                           .hidden = 10,
                                           .kv_width = 4,
                                           .top_k = 2,
                                           .positions = 100,
                                           .dense_parameters = 8000,
                                           .expert_parameters = 16000},
                                 .degrees = {.tp = 2, .cp = 2, .dp = 4, .pp = 2, .ep = 4},
                                 .etp = 2,
                                 .batch = 16};
    struct pt_traffic sent = pt_traffic_per_step(&job);
    assert_int_equal(sent.tp, 2 * 4 * 4000 / 2);
    assert_int_equal(sent.cp, 2 * 3 * (200 * 2 * 2 * 2) + 2000 * 6 / 2);
    assert_int_equal(sent.dp, 1000 * 6 * 3 / 4);
    assert_int_equal(sent.pp, 2 * 2000);
    assert_int_equal(sent.ep, 2 * 4 * (2 * 2000) * 3 / 4);
    assert_int_equal(sent.etp, 2 * 4 * (2 * 2000));
    assert_int_equal(sent.edp, 1000 * 6 / 2);

    job.sizes.top_k = 0;
    job.dtype = PT_FP32;
    assert_int_equal(pt_traffic_per_step(&job).tp, 2 * 8 * 8000 / 2);

    job.degrees = (struct pt_degrees){1, 1, 1, 1, 1};
    job.etp = 1;
    sent = pt_traffic_per_step(&job);
    assert_memory_equal(&sent, &(struct pt_traffic){0}, sizeof sent);
}

static void huge_jobs_do_not_overflow(void **state)
{
    (void)state;
    struct pt_traffic sent =
        pt_traffic_per_step(&(struct pt_traffic_job){.sizes = pt_model_sizes_of(&mixtral),
                                                     .degrees = {2, 2, 1, 2, 2},
                                                     .etp = 2,
                                                     .seq = INT32_MAX,
                                                     .batch = INT32_MAX});
    const int64_t all[] = {sent.tp, sent.cp, sent.pp, sent.ep, sent.etp};
    for (int i = 0; i < PT_COUNT(all); i++)
        assert_in_range(all[i], INT64_C(1) << 50, INT64_C(1) << 60);
}

static int64_t weight_between(const struct pt_flows *flows, int rank, int peer)
{
    struct pt_flow list[PT_MAX_FLOWS];
    int64_t weight = 0;
    for (int i = pt_flows_of(flows, rank, list); i--;)
        weight += peer < 0 || list[i].peer == peer ? list[i].weight : 0;
    return weight;
}

/* Incremental costs rest on this. */
static void both_ends_of_a_flow_agree_whatever_the_size_of_the_group(void **state)
{
    (void)state;
    const int sizes[] = {2, 3, 65, 66, 100, 256};
    for (int i = 0; i < PT_COUNT(sizes); i++) {
        struct pt_spec spec = spec_of("");
        struct pt_flows flows;
        spec.degrees.ep = sizes[i];
        assert_ok(pt_spec_resolve(&spec, sizes[i], &error));
        assert_ok(
            pt_flows_build(&spec, &(struct pt_weights){.sent[PT_GRID_EP] = 1}, &flows, &error));
        for (int a = 0; a < spec.world; a++) {
            assert_in_range(weight_between(&flows, a, -1) / 2, PT_FULL_WEIGHT,
                            PT_FULL_WEIGHT + PT_ALL_TO_ALL_PEERS);
            assert_int_equal(weight_between(&flows, a, a), 0);
            for (int b = 0; b < a; b++)
                assert_int_equal(weight_between(&flows, a, b), weight_between(&flows, b, a));
        }
        pt_flows_free(&flows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_part_the_experts_from_the_rest_and_travel_as_text),
        cmocka_unit_test(bytes_follow_the_formulas),
        cmocka_unit_test(huge_jobs_do_not_overflow),
        cmocka_unit_test(both_ends_of_a_flow_agree_whatever_the_size_of_the_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
