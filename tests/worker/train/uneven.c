/* split= and shares=: their grammar, their checks, and choosing them from speeds. */
#include "tests/common/unit.h"

#include <stdio.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "worker/train/auto_split.h"

static const struct pt_model model = {
    .layers = 12,
    .hidden = 512,
    .vocabulary = 256,
    .specs[0].attention.heads = 8,
    .specs[0].attention.kv_heads = 8,
    .specs[0].attention.head_dim = 64,
    .specs[0].mlp.width = 1024,
    .specs[0].mlp.gated = true,
    .specs[0].mlp.experts = 12,
    .specs[0].mlp.top_k = 2,
};

static void lists_are_read_and_written_back(void **state)
{
    (void)state;
    static const char *const good[][2] = {
        {"10:14", "10:14"}, {"3 : 3:3:2x2", "3x3:2:2"}, {"auto", "auto"}, {"1x2:1x1", "1x3"}};
    static const char *const bad[] = {"",
                                      ":",
                                      "1:",
                                      "0:1",
                                      "-1",
                                      "1x0",
                                      "1x",
                                      "x2",
                                      "1.5",
                                      "2;3",
                                      "+2",
                                      "99999999999999999999",
                                      "1x1048576:2",
                                      "1:2:1:2:1:2:1:2:1:2:1:2:1:2:1:2:1:2:1:2:1:2:1:2:1"};
    struct pt_partition portions;
    char text[PT_PARTITION_TEXT_SIZE];
    for (int i = 0; i < PT_COUNT(good); i++) {
        assert_true(pt_partition_parse(good[i][0], &portions));
        assert_string_equal(pt_partition_format(&portions, text), good[i][1]);
    }
    for (int i = 0; i < PT_COUNT(bad); i++)
        assert_false(pt_partition_parse(bad[i], &portions));
}

static bool expert_groups_share_alike(const struct pt_spec *spec)
{
    int members[48];
    for (int rank = 0; rank < spec->world; rank++) {
        int first = pt_partition_at(&spec->shares, pt_grid_coordinates(spec, rank).dp);
        for (int i = pt_grid_members(spec, rank, PT_GRID_EP, members); i--;)
            if (pt_partition_at(&spec->shares, pt_grid_coordinates(spec, members[i]).dp) != first)
                return false;
    }
    return true;
}

static void shares_that_pass_never_divide_an_expert_group(void **state)
{
    (void)state;
    static const char *const orders[] = {"tp-cp-dp-pp", "pp-dp-tp-cp", "tp-pp-dp-cp"};
    static const int degrees[] = {1, 2, 3, 4, 6, 8, 12};
    int passed = 0;
    for (int i = 0; i < PT_COUNT(orders) * PT_COUNT(degrees) * 5; i++) {
        char text[128];
        struct pt_spec spec;
        struct pt_error error;
        snprintf(text, sizeof text, "tp=2,cp=2,dp=6,pp=2,world=48,ep=%d,order=%s",
                 degrees[i / 5 % PT_COUNT(degrees)], orders[i / 5 / PT_COUNT(degrees)]);
        assert_int_equal(pt_spec_parse(text, &spec, &error), 0);
        pt_partition_append(&spec.shares, 2, 1 + i % 5);
        pt_partition_append(&spec.shares, 1, 5 - i % 5);
        bool accepted = !pt_spec_check(&spec, &error);
        assert_int_equal(accepted, expert_groups_share_alike(&spec));
        passed += accepted;
    }
    assert_true(passed > 30);
}

static void assert_divided(const char *layout, const struct pt_rank_speed *ranks, const char *split,
                           const char *shares)
{
    struct pt_spec spec;
    struct pt_error error;
    char text[PT_PARTITION_TEXT_SIZE];
    assert_int_equal(pt_spec_parse(layout, &spec, &error), 0);
    struct pt_workload job = {.model = model,
                              .degrees = spec.degrees,
                              .seq = 64,
                              .batch = 24,
                              .mbs = 1,
                              .zero = 1,
                              .vpp = 1,
                              .split = spec.split,
                              .shares = spec.shares,
                              .dtype = PT_FP32};
    assert_int_equal(pt_divide_work(&job, &spec, ranks, &error), 0);
    assert_string_equal(pt_partition_format(&job.split, text), split);
    assert_string_equal(pt_partition_format(&job.shares, text), shares);
}

static void work_follows_speed_and_memory(void **state)
{
    (void)state;
    const struct pt_rank_speed fast = {2e9, INT64_MAX, PT_FP32}, slow = {1e9, INT64_MAX, PT_FP32};
    const struct pt_rank_speed noisy = {1.9e9, INT64_MAX, PT_FP32};
    /* A layer's weights, gradients and moments take about 320 MB. */
    const struct pt_rank_speed small = {2e9, 1800000000, PT_FP32};
    assert_divided("world=2,shares=auto", (struct pt_rank_speed[]){slow, fast}, "", "8:16");
    assert_divided("world=2,shares=auto", (struct pt_rank_speed[]){noisy, fast}, "", "12:12");
    assert_divided("world=2,pp=2,split=auto", (struct pt_rank_speed[]){fast, slow}, "8:4", "");
    assert_divided("world=2,pp=2,split=auto", (struct pt_rank_speed[]){small, slow}, "5:7", "");
    assert_divided("world=4,pp=2,split=auto,shares=auto",
                   (struct pt_rank_speed[]){slow, slow, fast, fast}, "4:8", "12:12");
    assert_divided("world=4,ep=2,shares=auto", (struct pt_rank_speed[]){fast, fast, fast, slow}, "",
                   "8:8:4:4");
}

static void split_chunks_cover_the_layers_in_order(void **state)
{
    (void)state;
    struct pt_workload job = {.model = model,
                              .degrees = {1, 1, 1, 3, 1},
                              .seq = 8,
                              .batch = 3,
                              .mbs = 1,
                              .schedule = PT_SCHEDULE_INTERLEAVED,
                              .vpp = 2};
    struct pt_error error;
    assert_true(pt_partition_parse("5:5:2", &job.split));
    int next = 0;
    for (int piece = 0; piece < 6; piece++) {
        struct pt_shard shard;
        assert_int_equal(pt_shard_init(&shard, &job, &(struct pt_degrees){.pp = piece % 3}, &error),
                         0);
        struct pt_span layers = pt_chunk_layers(&shard, piece / 3);
        assert_int_equal(shard.layers, pt_partition_at(&job.split, piece % 3));
        assert_int_equal(layers.first, next);
        assert_true(layers.count > 0);
        next += layers.count;
    }
    assert_int_equal(next, model.layers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_read_and_written_back),
        cmocka_unit_test(shares_that_pass_never_divide_an_expert_group),
        cmocka_unit_test(work_follows_speed_and_memory),
        cmocka_unit_test(split_chunks_cover_the_layers_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
