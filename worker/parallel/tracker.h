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

#include "worker/parallel/engine.h"
#include "worker/parallel/progress.h"
#include "worker/parallel/timings.h"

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
