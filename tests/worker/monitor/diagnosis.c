/* Diagnoses of made-up runs: tp=2, dp=4, pp=2, on nodes of four ranks. */
#include "worker/monitor/diagnosis.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "tests/common/unit.h"

enum { WORLD = 16, STAGE = 8, LARGE = 16384, ONSET = 20 };
enum { COMPUTE = PT_TIME_COMPUTE, WAIT = PT_TIME_WAITING };

struct run {
    int world, steps, lines, first_line; /* the last is a step */
    double noise;
    struct pt_rank_info *ranks;
    struct pt_timings *table;
    struct pt_analyzer *analyzer;
    struct pt_diagnosis latest, told;
};

typedef void fault(struct pt_timings *own, int rank, int step);

static int open_run(void **state, int world)
{
    struct run *run = *state = malloc(sizeof *run);
    if (!run)
        return -1;
    *run = (struct run){world, .noise = 0.01, .ranks = calloc(world, sizeof *run->ranks),
                        .table = calloc(world, sizeof *run->table)};
    for (int rank = 0; run->ranks && rank < world; rank++) {
        struct pt_rank_info *info = &run->ranks[rank];
        *info = (struct pt_rank_info){.work = rank / STAGE % 2,
                                      .groups = {rank & ~1, -1, rank & ~6, rank & ~STAGE, -1}};
        snprintf(info->node, sizeof info->node, "n%d", rank / 4);
    }
    struct pt_error error;
    if (!run->ranks || !run->table)
        return -1;
    return pt_analyzer_open(&run->analyzer, run->ranks, world, &error);
}

static int open_small(void **state)
{
    return open_run(state, WORLD);
}

static int open_large(void **state)
{
    return open_run(state, LARGE);
}

static int close_run(void **state)
{
    struct run *run = *state;
    pt_analyzer_close(run->analyzer);
    free(run->ranks);
    free(run->table);
    free(run);
    return 0;
}

static void play(struct run *run, int steps, fault *spoil)
{
    for (int end = run->steps + steps; run->steps < end;) {
        run->steps++;
        for (int rank = 0; rank < run->world; rank++) {
            struct pt_timings *own = &run->table[rank];
            *own = (struct pt_timings){.seconds = {[COMPUTE] = rank & STAGE ? 1.1F : 1,
                                                   [WAIT + PT_TP] = 0.1F,
                                                   [WAIT + PT_DP] = 0.05F,
                                                   [PT_TIME_BUBBLE] = 0.1F,
                                                   [PT_TIME_DATA] = 0.001F}};
            for (int i = 0; i < PT_TIME_COUNT; i++) {
                uint64_t draw = pt_mix64(pt_mix64(pt_mix64(run->steps) + rank) + i);
                own->seconds[i] *= (float)(1 + run->noise * (double)(int64_t)draw * 0x1p-63);
            }
            if (spoil)
                spoil(own, rank, run->steps);
        }
        pt_diagnose(run->analyzer, run->table, &run->latest);
        if (run->latest.is_news) {
            run->told = run->latest;
            run->first_line = run->lines++ ? run->first_line : run->steps;
        }
    }
}

/* A step's timings arrive during the next, so ten steps leave nine. */
static void assert_named(struct run *run, fault *spoil, enum pt_cause cause, const char *words)
{
    int onset = run->steps;
    play(run, 300, spoil);
    assert_int_equal(run->lines, 1);
    assert_in_range(run->first_line, onset + 1, onset + 9);
    assert_string_equal(pt_cause_name(run->told.cause), pt_cause_name(cause));
    assert_contains(run->told.text.message, words);
}

/* Now and then a rank or its storage has a bad step. */
static void hiccups(struct pt_timings *own, int rank, int step)
{
    own->seconds[COMPUTE] *= pt_mix64(pt_mix64(step) + rank) % 100 == 0 ? 3 : 1;
    own->seconds[PT_TIME_DATA] += step % 10 == 0 || step == 1 ? 2 : 0;
}

static void a_noisy_run_has_no_diagnosis(void **state)
{
    struct run *run = *state;
    run->noise = 0.15;
    play(run, run->world == LARGE ? 50 : 5000, hiccups);
    assert_int_equal(run->lines, 0);
}

static void slow_rank(struct pt_timings *own, int rank, int step)
{
    (void)step;
    if (rank == 12)
        own->seconds[COMPUTE] = 1.54F;
    else
        own->seconds[rank == 13 ? WAIT + PT_TP : PT_TIME_BUBBLE] += 0.44F;
}

static void a_slow_rank_is_named_from_the_start(void **state)
{
    struct run *run = *state;
    run->noise = 0;
    assert_named(run, slow_rank, PT_CAUSE_SLOW_RANK, "rank 12 on n3 is 40% slower than its peers;");
    assert_int_equal(run->latest.rank, 12);
    play(run, 3, NULL);
    assert_int_equal(run->latest.cause, PT_CAUSE_NONE);
}

static void a_fault_that_flickers_is_told_seldom(void **state)
{
    struct run *run = *state;
    for (int i = 0; i < 10; i++) {
        play(run, 10, slow_rank);
        play(run, 10, NULL);
    }
    assert_int_equal(run->lines, 2);
}

static void slow_node(struct pt_timings *own, int rank, int step)
{
    (void)step;
    own->seconds[COMPUTE] *= rank / 4 == 1 ? 2 : 1;
}

static void a_slow_node_takes_one_line(void **state)
{
    assert_named(*state, slow_node, PT_CAUSE_SLOW_RANK, "and 3 more are hit too");
}

static void slow_stage(struct pt_timings *own, int rank, int step)
{
    (void)step;
    own->seconds[COMPUTE] *= rank & STAGE ? 1.5F : 1;
}

static void ranks_with_more_work_are_not_slow(void **state)
{
    assert_named(*state, slow_stage, PT_CAUSE_IMBALANCE, "rank 8 on n2 computes for 6");
}

static void a_stage_with_more_work_is_blamed_on_the_split(void **state)
{
    struct run *run = *state;
    for (int rank = 0; rank < run->world; rank++)
        run->ranks[rank].stage_flops = rank & STAGE ? 1.5e9F : 1e9F;
    assert_named(run, slow_stage, PT_CAUSE_IMBALANCE, "the stages are uneven: rank 8 on n2");
    assert_contains(run->told.text.message, "use split=auto");
    assert_null(strstr(run->told.text.message, "device"));
}

static void bursts(struct pt_timings *own, int rank, int step)
{
    if (step % 3 == 0)
        own->seconds[rank == 5 ? PT_TIME_DATA : WAIT + PT_DP] += 2;
}

static void storage_is_named_even_in_bursts(void **state)
{
    play(*state, ONSET, NULL);
    assert_named(*state, bursts, PT_CAUSE_STORAGE, "waiting on storage: rank 5 on n1 ");
}

static void slow_link(struct pt_timings *own, int rank, int step)
{
    (void)step;
    own->seconds[(rank & ~6) == 9 ? WAIT + PT_DP : PT_TIME_BUBBLE] += 0.5F;
}

static void a_slow_link_is_named_with_its_nodes(void **state)
{
    play(*state, ONSET, NULL);
    assert_named(*state, slow_link, PT_CAUSE_SLOW_LINK, "the dp group of rank 9, on n[2-3],");
}

static void slow_dimension(struct pt_timings *own, int rank, int step)
{
    (void)rank, (void)step;
    own->seconds[WAIT + PT_TP] += 1;
}

static void a_slow_dimension_is_named(void **state)
{
    assert_named(*state, slow_dimension, PT_CAUSE_COMMUNICATION, "tp's transfers take 4");
}

static void busy_experts(struct pt_timings *own, int rank, int step)
{
    (void)step;
    own->load = (struct pt_expert_load){3, rank == 6 ? 1.8F : 0.9F, 2};
    own->seconds[rank == 6 ? COMPUTE : WAIT + PT_EP] += 0.5F;
}

static void a_rank_with_busy_experts_is_not_slow(void **state)
{
    assert_named(*state, busy_experts, PT_CAUSE_EXPERTS, "rank 6 on n1 gets 80%");
}

static void bubble(struct pt_timings *own, int rank, int step)
{
    (void)rank, (void)step;
    own->seconds[PT_TIME_BUBBLE] += 1;
}

static void a_large_bubble_is_named(void **state)
{
    assert_named(*state, bubble, PT_CAUSE_BUBBLE, "bubble takes 4");
}

static void heat_wave(struct pt_timings *own, int rank, int step)
{
    (void)rank, (void)step;
    own->seconds[COMPUTE] *= 1.5F;
}

static void a_slowdown_of_all_is_named(void **state)
{
    play(*state, ONSET, NULL);
    assert_named(*state, heat_wave, PT_CAUSE_SLOWDOWN, "slower than they did");
}

static void late_writer(struct pt_timings *own, int rank, int step)
{
    (void)rank;
    if (step % 5 == 0)
        own->seconds[PT_TIME_CHECKPOINT] = own->writer_seconds = 4;
}

static void an_unfinished_checkpoint_is_named(void **state)
{
    assert_named(*state, late_writer, PT_CAUSE_CHECKPOINT, "still being written");
}

static int ascending(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void medians_agree_with_a_sort(void **state)
{
    struct run *run = *state;
    for (int seed = 1; seed < 500; seed++) {
        float values[WORLD], medians[WORLD];
        for (int i = 0; i < WORLD; i++)
            values[i] = (float)(pt_mix64(pt_mix64(seed) + i) % seed);
        pt_peers_medians(run->analyzer, values, medians);
        qsort(values + STAGE, STAGE, sizeof *values, ascending);
        assert_true(medians[WORLD - 1] == values[STAGE + 3]);
    }
}

#define SMALL(test) cmocka_unit_test_setup_teardown(test, open_small, close_run)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SMALL(a_noisy_run_has_no_diagnosis),
        {"nor_has_a_large_one", a_noisy_run_has_no_diagnosis, open_large, close_run, NULL},
        SMALL(a_slow_rank_is_named_from_the_start),
        SMALL(a_fault_that_flickers_is_told_seldom),
        SMALL(a_slow_node_takes_one_line),
        SMALL(ranks_with_more_work_are_not_slow),
        SMALL(a_stage_with_more_work_is_blamed_on_the_split),
        SMALL(storage_is_named_even_in_bursts),
        SMALL(a_slow_link_is_named_with_its_nodes),
        SMALL(a_slow_dimension_is_named),
        SMALL(a_rank_with_busy_experts_is_not_slow),
        SMALL(a_large_bubble_is_named),
        SMALL(a_slowdown_of_all_is_named),
        SMALL(an_unfinished_checkpoint_is_named),
        SMALL(medians_agree_with_a_sort),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
