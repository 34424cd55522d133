/* How long pipeline schedules take: their bubbles, and how much of the transfers they hide. */
#include "model/timeline.h"

#include "common/arithmetic.h"
#include "tests/model/pipelines.h"

/* For a stage whose layers take `times` in all. Every stage has the same, since all work alike. */
static double idle_time(const struct pt_pipeline *pipeline, struct pt_piece_times times,
                        enum pt_exchange_calls calls)
{
    struct pt_piece_times pieces[MAX_STAGES * MAX_CHUNKS];
    times.forward /= pipeline->chunks;
    times.backward_input /= pipeline->chunks;
    times.backward_weights /= pipeline->chunks;
    for (int i = 0; i < PT_COUNT(pieces); i++)
        pieces[i] = times;
    double makespan, idle[MAX_STAGES];
    struct pt_error error;
    struct pt_timeline timeline = {*pipeline, pieces, calls};
    expect(pipeline, pt_timeline_play(&timeline, &makespan, idle, &error) == 0);
    for (int stage = 1; stage < pipeline->stages; stage++)
        expect(pipeline, idle[stage] == idle[0]);
    return idle[0];
}

/* Multiples of every chunk count, so that all sums are exact. */
static const struct pt_piece_times FREE_TRANSFERS[] = {
    {60, 60, 60, 0},  {180, 240, 120, 0}, {420, 120, 60, 0},
    {60, 420, 60, 0}, {60, 120, 420, 0},  {240, 60, 120, 0},
};

static void check_bubble(const struct pt_pipeline *pipeline)
{
    int p = pipeline->stages, m = pipeline->micro_batches, v = pipeline->chunks;
    for (int i = 0; i < 2 * PT_COUNT(FREE_TRANSFERS); i++) {
        struct pt_piece_times times = FREE_TRANSFERS[i / 2];
        double f = times.forward, b = times.backward_input, w = times.backward_weights;
        enum pt_exchange_calls calls = i % 2 ? PT_CALLS_ONE_DEEP : PT_CALLS_QUEUE;
        double idle = idle_time(pipeline, times, calls);
        if (pipeline->kind != PT_SCHEDULE_ZERO_BUBBLE) {
            /* With fewer micro-batches than stages, the first must still pass every piece. */
            int gaps = p - 1 + (v - 1) * (int)pt_max(p - m, 0);
            expect(pipeline, idle == gaps * (f + b + w) / v);
        } else if (w <= f && w <= b) {
            expect(pipeline, idle == (p - 1) * (f + b) - (double)(pt_min(m, p) - 1) * w);
        } else if (calls == PT_CALLS_QUEUE && m >= p) {
            /* The last stage waits for the first input, and the first for the first gradient. */
            expect(pipeline, idle == (p - 1) * (f > b ? f : b));
        }
    }
}

static void idle_time_is_the_published_bubble(void **state)
{
    (void)state;
    for_each_pipeline(check_bubble);
}

/* The idle time that each further micro-batch adds, when a transfer takes 1. */
static double exposed(struct pt_pipeline pipeline, enum pt_exchange_calls calls)
{
    const struct pt_piece_times times = {60, 60, 60, 1};
    pipeline.micro_batches = 4 * pipeline.stages;
    double shorter = idle_time(&pipeline, times, calls);
    pipeline.micro_batches *= 2;
    return (idle_time(&pipeline, times, calls) - shorter) / (4 * pipeline.stages);
}

static void transfers_hide_under_compute_once_the_pipeline_is_full(void **state)
{
    (void)state;
    for (int stages = 2; stages <= MAX_STAGES; stages++) {
        const struct pt_pipeline pipelines[] = {
            {PT_SCHEDULE_INTERLEAVED, stages, 2, 0},
            {PT_SCHEDULE_INTERLEAVED, stages, 3, 0},
            {PT_SCHEDULE_ZERO_BUBBLE, stages, 1, 0},
        };
        for (int i = 0; i < PT_COUNT(pipelines); i++) {
            expect(&pipelines[i], exposed(pipelines[i], PT_CALLS_QUEUE) == 0);
            expect(&pipelines[i], exposed(pipelines[i], PT_CALLS_ONE_DEEP) <= 1);
            expect(&pipelines[i], exposed(pipelines[i], PT_CALLS_BLOCK) >= 2);
        }
        /* Equal stages leave 1F1B no slack: a round trip is on its critical path. */
        struct pt_pipeline plain = {PT_SCHEDULE_1F1B, stages, 1, 0};
        expect(&plain, exposed(plain, PT_CALLS_QUEUE) <= 2);
    }
}

static void a_slower_last_stage_never_waits_in_1f1b(void **state)
{
    (void)state;
    const struct pt_piece_times pieces[] = {{10, 10, 10, 1}, {10, 10, 10, 1}, {12, 12, 12, 0}};
    struct pt_timeline timeline = {{PT_SCHEDULE_1F1B, 3, 1, 20}, pieces, PT_CALLS_QUEUE};
    double makespan, idle[3];
    struct pt_error error;
    assert_int_equal(pt_timeline_play(&timeline, &makespan, idle, &error), 0);
    assert_true(idle[2] == 2 * (30 + 2)); /* the first micro-batch's way in, the last one's out */
    assert_true(makespan == 20 * 36 + idle[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_time_is_the_published_bubble),
        cmocka_unit_test(transfers_hide_under_compute_once_the_pipeline_is_full),
        cmocka_unit_test(a_slower_last_stage_never_waits_in_1f1b),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
