/*
 * Follows one rank through its work: what it waits for, and for how long.
 *
 * Where the host runs ahead of the device, a wait is timed between two timing events on the compute
 * stream, which are read whenever they turn out to have been reached. Nothing here waits.
 *
 * All but pt_tracker_locate() is for the main thread. What returns nothing also takes a NULL
 * tracker, so that a dry run or a benchmark needs none.
 */
#ifndef PENTAD_WORKER_PARALLEL_TRACKER_H
#define PENTAD_WORKER_PARALLEL_TRACKER_H

#include "common/degrees.h"
#include "worker/parallel/engine.h"
#include "worker/parallel/progress.h"

/* Where a step's time went on one rank. docs/formats.md defines them. */
enum pt_time_category {
    PT_TIME_COMPUTE,
    PT_TIME_WAITING, /* plus a pt_dimension */
    PT_TIME_BUBBLE = PT_TIME_WAITING + PT_DIMENSION_COUNT,
    PT_TIME_SYNC,
    PT_TIME_DATA,
    PT_TIME_CHECKPOINT,
    PT_TIME_EVALUATION,
    PT_TIME_OTHER,
    PT_TIME_COUNT,
};

static inline const char *pt_time_category_name(enum pt_time_category category)
{
    static const char *const names[PT_TIME_COUNT] = {
        "compute", [PT_TIME_BUBBLE] = "bubble", "sync", "data", "checkpoint", "evaluation",
        "other"};
    return names[category] ? names[category]
                           : pt_dimension_name((enum pt_dimension)(category - PT_TIME_WAITING));
}

/* Each is 1 if routing is even, and 0 in a dense model. */
struct pt_expert_load {
    float expert, rank; /* the tokens of the rank's busiest expert, and of all of its experts */
    float rounds;       /* that a layer took, on average */
};

/* Nothing but floats, since it travels as a term of a sum. */
struct pt_timings {
    float seconds[PT_TIME_COUNT];
    float writer_seconds; /* of the checkpoint's: waiting for the last save to be written */
    struct pt_expert_load load;
    float host_gib, free_gib;
};

static inline double pt_timings_total(const struct pt_timings *timings)
{
    double total = 0;
    for (int i = 0; i < PT_TIME_COUNT; i++)
        total += timings->seconds[i];
    return total;
}

int pt_tracker_open(struct pt_tracker **tracker, const struct pt_engine *engine, int world,
                    struct pt_error *error);
void pt_tracker_close(struct pt_tracker *tracker);

/* See pt_rank_progress.lanes. */
void pt_tracker_name_lane(struct pt_tracker *tracker, enum pt_lane lane, int rank);

/* The device must have nothing left to do, since an activity is timed on the host. */
void pt_tracker_enter(struct pt_tracker *tracker, enum pt_activity activity);
void pt_tracker_begin_step(struct pt_tracker *tracker, int64_t step);
/* Before each pass of the schedule: whether waiting for a neighbour is now part of the bubble. */
void pt_tracker_begin_pass(struct pt_tracker *tracker, bool bubble);

/* These two bracket the call that starts a collective. Its `turns` count what it adds. */
void pt_tracker_starting(struct pt_tracker *tracker, struct pt_collective collective,
                         enum pt_stream stream);
void pt_tracker_started(struct pt_tracker *tracker, struct pt_event event);
/* And these the call that waits for one. */
void pt_tracker_waiting(struct pt_tracker *tracker, struct pt_event event);
void pt_tracker_waited(struct pt_tracker *tracker);

/* After a synchronisation: sets the times in `timings` to those since the last call. */
void pt_tracker_collect(struct pt_tracker *tracker, struct pt_timings *timings);

/* Finds where the device has got to. Returns a number that changes whenever the rank moves on. */
uint32_t pt_tracker_locate(struct pt_tracker *tracker, struct pt_rank_progress *progress);

#endif
