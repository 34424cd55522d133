/* Stalls that no test can stage: a device that stops behind its host, and a dead link. */
#include "worker/parallel/progress.h"

#include "tests/common/unit.h"
#include "worker/parallel/tracker.h"

enum { RANKS = 4, TIMING_EVENTS = 4096 };

/* It gets as far as the test says, and takes a second from each timing event to the next. */
struct pt_device {
    int placed, reached;
    int order[TIMING_EVENTS]; /* of each number's latest timing event, from 1 */
};

static int open_timing_events(struct pt_device *device, int count, struct pt_error *error)
{
    (void)device;
    return count <= TIMING_EVENTS ? 0 : pt_fail(error, "too many timing events");
}

static void record_timing_event(struct pt_device *device, int number)
{
    device->order[number] = ++device->placed;
}

static bool query_timing_event(struct pt_device *device, int number)
{
    return device->order[number] <= device->reached;
}

static double elapsed_seconds(struct pt_device *device, int from, int to)
{
    assert_true(query_timing_event(device, to));
    return device->order[to] - device->order[from];
}

/* The stages of one pipeline, each on a node of its own. */
static struct stage {
    struct pt_device device;
    struct pt_tracker *tracker;
    uint64_t events;
    bool stale;
} stages[RANKS];

static int set_up(void **state)
{
    static const struct pt_device_api api = {.open_timing_events = open_timing_events,
                                             .record_timing_event = record_timing_event,
                                             .query_timing_event = query_timing_event,
                                             .elapsed_seconds = elapsed_seconds};
    static const struct pt_backend backend = {.device = &api};
    (void)state;
    memset(stages, 0, sizeof stages);
    for (int rank = 0; rank < RANKS; rank++) {
        struct stage *stage = &stages[rank];
        struct pt_engine engine = {.backend = &backend, .device = &stage->device};
        struct pt_error error;
        if (pt_tracker_open(&stage->tracker, &engine, RANKS, &error))
            return -1;
        pt_tracker_name_lane(stage->tracker, PT_LANE_NEXT_STAGE, rank);
        pt_tracker_name_lane(stage->tracker, PT_LANE_PREVIOUS_STAGE, (rank + RANKS - 1) % RANKS);
        pt_tracker_begin_step(stage->tracker, 7);
        pt_tracker_enter(stage->tracker, PT_ACTIVITY_COMPUTING);
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        pt_tracker_close(stages[rank].tracker);
    return 0;
}

/* The host queues one message and a wait for it, which takes two timing events. */
static void trade(struct stage *stage, bool with_next)
{
    struct pt_collective exchange = {
        PT_COLLECTIVE_EXCHANGE, PT_LANE_NEXT_STAGE, {with_next, !with_next}};
    struct pt_event event = {PT_STREAM_PIPELINE, ++stage->events};
    pt_tracker_starting(stage->tracker, exchange, PT_STREAM_PIPELINE);
    pt_tracker_started(stage->tracker, event);
    pt_tracker_waiting(stage->tracker, event);
    pt_tracker_waited(stage->tracker);
}

/* All hosts queue a forward and a backward pass, and their devices reach so many timing events. */
static void assert_blamed(const int reached[RANKS], const char *words, const char *ending)
{
    static const char *const nodes[RANKS] = {"n1", "n2", "n3", "n4"};
    struct pt_rank_progress trails[RANKS];
    struct pt_testimony ranks[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        struct stage *stage = &stages[rank];
        for (int i = 0; i < 4; i++) {
            bool with_next = i == 1 || i == 2;
            if (rank != (with_next ? RANKS - 1 : 0))
                trade(stage, with_next);
        }
        stage->device.reached = reached[rank];
        pt_tracker_locate(stage->tracker, &trails[rank]);
        ranks[rank] = (struct pt_testimony){
            nodes[rank], {&trails[rank], sizeof *trails}, rank, .stale = stage->stale};
    }
    struct pt_error failure = {PT_FAILED, "stalled"};
    pt_explain_hang(&(struct pt_inquiry){.ranks = ranks, .count = RANKS}, &failure);
    assert_contains(failure.message, words);
    assert_contains(failure.message, ending);
}

static void a_device_that_stops_is_blamed_though_its_host_ran_on(void **state)
{
    (void)state;
    stages[0].stale = true; /* which is no match for that */
    assert_blamed((int[]){3, 5, 2, 1},
                  "rank 2 on n3 is stuck computing, at step 7; rank 1 waits "
                  "for it in an exchange of the pipeline group",
                  "--exclude=n3");
}

static void a_dead_link_is_blamed_on_its_two_ends(void **state)
{
    (void)state;
    assert_blamed((int[]){3, 3, 1, 1},
                  "rank 1 on n2, like 1 more, is in an exchange of the "
                  "pipeline group that all its ranks have started",
                  "--exclude=n[2-3]");
}

static void a_driver_that_does_not_answer_is_blamed(void **state)
{
    (void)state;
    stages[2].stale = true;
    assert_blamed((int[]){3, 5, 1, 1}, "rank 2 on n3 gets no answer from its device", "=n3");
}

static void no_node_is_excluded_if_all_are_stuck(void **state)
{
    (void)state;
    assert_blamed((int[]){0, 0, 0, 0}, "rank 0 on n1, like 3 more, is stuck", "all 4 nodes");
}

static void any_number_of_waits_is_timed_with_few_timing_events(void **state)
{
    (void)state;
    struct stage *stage = &stages[1];
    for (int i = 0; i < 10000; i++) {
        pt_tracker_begin_pass(stage->tracker, i < 100);
        trade(stage, true);
        stage->device.reached = stage->device.placed - 1000;
    }
    stage->device.reached = stage->device.placed;
    struct pt_timings timings;
    pt_tracker_collect(stage->tracker, &timings);
    assert_true(timings.seconds[PT_TIME_BUBBLE] == 100);
    assert_true(timings.seconds[PT_TIME_WAITING + PT_PP] == 9900);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_device_that_stops_is_blamed_though_its_host_ran_on),
        TEST(a_dead_link_is_blamed_on_its_two_ends),
        TEST(a_driver_that_does_not_answer_is_blamed),
        TEST(no_node_is_excluded_if_all_are_stuck),
        TEST(any_number_of_waits_is_timed_with_few_timing_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
