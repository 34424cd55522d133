/* Pipeline schedules, over many shapes: what they compute, and in which buffers. */
#include "common/arithmetic.h"
#include "tests/model/pipelines.h"

enum { MAX_COPIES = 128 };

static struct pt_schedule build(const struct pt_pipeline *pipeline, int stage)
{
    struct pt_schedule schedule;
    struct pt_error error;
    expect(pipeline, pt_schedule_build(&schedule, pipeline, stage, &error) == 0);
    return schedule;
}

/* A stage whose buffers hold labels in place of tensors. */
struct stage {
    const struct pt_pipeline *pipeline;
    int number, next;
    struct pt_schedule schedule;
    int boundaries[MAX_COPIES], saved[MAX_COPIES], kept[MAX_COPIES];
    int summed[MAX_CHUNKS]; /* micro-batches in the weight gradients */
};

/* Names the tensor at a boundary. A piece's output has the label of the next one's input. */
static int label_of(const struct stage *stage, const struct pt_action *action, int boundary)
{
    int cut = action->chunk * stage->pipeline->stages + stage->number +
              (boundary == PT_OUT || boundary == PT_D_OUT);
    return 1 + (cut * MAX_MICRO_BATCHES + action->micro_batch) * 2 + (boundary >= PT_D_OUT);
}

/* The table in schedule.h, a letter for each boundary. */
static void access_of(enum pt_action_kind kind, bool first, bool last, char access[4])
{
    bool forward = kind == PT_FORWARD, weights = kind == PT_BACKWARD_WEIGHTS;
    const char *row = forward   ? (first ? "ww--" : "rw--")
                      : weights ? (first ? "r-rr" : "r-r-")
                                : (last ? "rrww" : "r-rw");
    memcpy(access, row, PT_BOUNDARY_COUNT);
}

static void touch_boundaries(struct stage *stage, const struct pt_action *action)
{
    const struct pt_pipeline *pipeline = stage->pipeline;
    int piece = action->chunk * pipeline->stages + stage->number;
    char access[PT_BOUNDARY_COUNT];
    access_of(action->kind, piece == 0, piece == pipeline->stages * pipeline->chunks - 1, access);
    for (int i = 0; i < PT_BOUNDARY_COUNT; i++) {
        expect(pipeline, (access[i] == '-') == (action->boundaries[i] == -1));
        expect(pipeline, action->boundaries[i] < stage->schedule.boundaries);
        if (access[i] == 'w')
            stage->boundaries[action->boundaries[i]] = label_of(stage, action, i);
    }
    for (int i = 0; i < PT_BOUNDARY_COUNT; i++)
        if (access[i] != '-')
            expect(pipeline,
                   stage->boundaries[action->boundaries[i]] == label_of(stage, action, i));
}

static void compute(struct stage *stage, const struct pt_action *action)
{
    const struct pt_pipeline *pipeline = stage->pipeline;
    int label = label_of(stage, action, PT_IN);
    touch_boundaries(stage, action);
    expect(pipeline, !action->paired && action->saved < stage->schedule.in_flight);
    expect(pipeline, stage->saved[action->saved] == (action->kind == PT_FORWARD ? 0 : label));
    stage->saved[action->saved] = label;

    if (action->kind == PT_BACKWARD_INPUT || action->kind == PT_BACKWARD_WEIGHTS) {
        bool leaves = action->kind == PT_BACKWARD_INPUT;
        expect(pipeline, action->kept < stage->schedule.kept);
        expect(pipeline, stage->kept[action->kept] == (leaves ? 0 : label));
        stage->kept[action->kept] = leaves ? label : 0;
    } else {
        expect(pipeline, action->kept == 0);
    }
    bool sums = action->kind == PT_BACKWARD || action->kind == PT_BACKWARD_WEIGHTS;
    if (sums) {
        /* In one order for all schedules, so that sums round alike. */
        expect(pipeline, action->micro_batch == stage->summed[action->chunk]);
        stage->summed[action->chunk]++;
        stage->saved[action->saved] = 0;
    }
    expect(pipeline,
           action->final == (sums && stage->summed[action->chunk] == pipeline->micro_batches));
}

static int peer_of(const struct stage *stage, const struct pt_action *transfer)
{
    int stages = stage->pipeline->stages;
    return (stage->number + stages + pt_transfer_side(transfer)) % stages;
}

/* The send to or receive from `peer` in the exchange where a stage stands, if there is one. */
static const struct pt_action *find_transfer(const struct stage *stage, int peer, bool send)
{
    const struct pt_action *action = &stage->schedule.actions[stage->next];
    if (stage->next == stage->schedule.count)
        return NULL;
    do
        if (peer_of(stage, action) == peer && pt_action_is_send(action) == send)
            return action;
    while (action++->paired);
    return NULL;
}

static int *buffer_of(struct stage *stage, const struct pt_action *transfer)
{
    int boundary = pt_transfer_boundary(transfer);
    for (int i = 0; i < PT_BOUNDARY_COUNT; i++)
        expect(stage->pipeline, (transfer->boundaries[i] >= 0) == (i == boundary));
    expect(stage->pipeline, transfer->boundaries[boundary] < stage->schedule.boundaries);
    return &stage->boundaries[transfer->boundaries[boundary]];
}

/* Whether every message of a stage's exchange has its other end among the stages in `ready`. */
static bool is_met(const struct stage *stages, int number, const bool *ready)
{
    const struct pt_action *action = &stages[number].schedule.actions[stages[number].next];
    do {
        int peer = peer_of(&stages[number], action);
        if (!ready[peer] || !find_transfer(&stages[peer], number, !pt_action_is_send(action)))
            return false;
    } while (action++->paired);
    return true;
}

static void receive(struct stage *stages, int number)
{
    struct stage *stage = &stages[number];
    const struct pt_action *action = &stage->schedule.actions[stage->next];
    do {
        struct stage *peer = &stages[peer_of(stage, action)];
        if (pt_action_is_send(action))
            continue;
        int label = *buffer_of(peer, find_transfer(peer, number, true));
        expect(stage->pipeline, label == label_of(stage, action, pt_transfer_boundary(action)));
        *buffer_of(stage, action) = label;
    } while (action++->paired);
}

/* The harshest backend: nothing moves until every exchange that it touches has been called. */
static bool exchange(struct stage *stages, int count)
{
    bool ready[MAX_STAGES], moved = false;
    for (int i = 0; i < count; i++)
        ready[i] = stages[i].next < stages[i].schedule.count;
    for (int pass = 0; pass < count; pass++)
        for (int i = 0; i < count; i++)
            ready[i] = ready[i] && is_met(stages, i, ready);
    for (int i = 0; i < count; i++)
        if (ready[i])
            receive(stages, i);
    for (int i = 0; i < count; i++) {
        while (ready[i] && stages[i].schedule.actions[stages[i].next++].paired)
            continue;
        moved |= ready[i];
    }
    return moved;
}

static void check_results(const struct pt_pipeline *pipeline)
{
    struct stage stages[MAX_STAGES];
    for (int i = 0; i < pipeline->stages; i++)
        stages[i] =
            (struct stage){.pipeline = pipeline, .number = i, .schedule = build(pipeline, i)};
    do {
        for (struct stage *stage = stages; stage < stages + pipeline->stages; stage++)
            while (stage->next < stage->schedule.count &&
                   !pt_action_is_transfer(&stage->schedule.actions[stage->next]))
                compute(stage, &stage->schedule.actions[stage->next++]);
    } while (exchange(stages, pipeline->stages));

    for (struct stage *stage = stages; stage < stages + pipeline->stages; stage++) {
        expect(pipeline, stage->next == stage->schedule.count);
        for (int chunk = 0; chunk < pipeline->chunks; chunk++)
            expect(pipeline, stage->summed[chunk] == pipeline->micro_batches);
        pt_schedule_free(&stage->schedule);
    }
}

static void every_pass_gets_its_own_data_even_if_all_calls_block(void **state)
{
    (void)state;
    for_each_pipeline(check_results);
}

static void check_copies(const struct pt_pipeline *pipeline)
{
    for (int stage = 0; stage < pipeline->stages; stage++) {
        struct pt_schedule built = build(pipeline, stage), used = {0};
        for (const struct pt_action *a = built.actions; a < built.actions + built.count; a++) {
            used.in_flight = (int)pt_max(used.in_flight, a->saved + 1);
            if (a->kind == PT_BACKWARD_INPUT)
                used.kept = (int)pt_max(used.kept, a->kept + 1);
            for (int i = 0; i < PT_BOUNDARY_COUNT; i++)
                used.boundaries = (int)pt_max(used.boundaries, a->boundaries[i] + 1);
        }
        struct pt_schedule planned = pt_schedule_copies(pipeline, stage);
        expect(pipeline, planned.in_flight == built.in_flight && planned.kept == built.kept &&
                             planned.boundaries == built.boundaries);
        expect(pipeline, used.in_flight == built.in_flight && used.kept == built.kept);
        /* Only the ends of a ring with a remainder of micro-batches get more than one to spare. */
        int remainder = pipeline->micro_batches % pipeline->stages;
        bool end = stage == 0 || stage == pipeline->stages - 1;
        bool uneven = pipeline->kind == PT_SCHEDULE_INTERLEAVED && end && remainder;
        int spare = uneven ? remainder + pipeline->chunks : 1;
        expect(pipeline, built.boundaries - used.boundaries <= spare);
        if (pipeline->kind != PT_SCHEDULE_INTERLEAVED || pipeline->stages == 1)
            expect(pipeline, built.in_flight <= pipeline->stages);
        pt_schedule_free(&built);
    }
}

static void the_planned_copies_are_the_ones_used(void **state)
{
    (void)state;
    for_each_pipeline(check_copies);
}

static void check_sent_buffers(const struct pt_pipeline *pipeline)
{
    for (int stage = 0; stage < pipeline->stages; stage++) {
        struct pt_schedule schedule = build(pipeline, stage);
        int sent = -2;
        for (int i = 0; i < schedule.count; i++) {
            const struct pt_action *action = &schedule.actions[i];
            for (int j = 0; j < PT_BOUNDARY_COUNT; j++)
                expect(pipeline, action->boundaries[j] != sent);
            if (pt_action_is_send(action))
                sent = action->boundaries[pt_transfer_boundary(action)];
            else if (!pt_action_is_transfer(action))
                sent = -2;
        }
        pt_schedule_free(&schedule);
    }
}

static void a_sent_buffer_rests_through_the_next_computation(void **state)
{
    (void)state;
    for_each_pipeline(check_sent_buffers);
}

static void impossible_pipelines_are_refused(void **state)
{
    (void)state;
    const struct {
        struct pt_pipeline pipeline;
        const char *message;
    } cases[] = {
        {{PT_SCHEDULE_ZERO_BUBBLE, 4, 2, 8}, "vpp=2 needs schedule=interleaved"},
        {{PT_SCHEDULE_INTERLEAVED, 1, 2, 8}, "pp of at least 2"},
        {{PT_SCHEDULE_INTERLEAVED, 4, 8, 1 << 30}, "1073741824 micro-batches are too many"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_schedule schedule;
        struct pt_error error;
        assert_int_equal(pt_schedule_build(&schedule, &cases[i].pipeline, 0, &error), -1);
        assert_contains(error.message, cases[i].message);
        pt_schedule_free(&schedule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pass_gets_its_own_data_even_if_all_calls_block),
        cmocka_unit_test(the_planned_copies_are_the_ones_used),
        cmocka_unit_test(a_sent_buffer_rests_through_the_next_computation),
        cmocka_unit_test(impossible_pipelines_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
