/* Pipeline parallelism: the interpreter of schedules. */
#ifndef PENTAD_WORKER_PARALLEL_PIPELINE_H
#define PENTAD_WORKER_PARALLEL_PIPELINE_H

#include "model/schedule.h"
#include "worker/parallel/group.h"

struct pt_pipeline_stage {
    const struct pt_schedule *schedule;
    const struct pt_group *group;
    bool evaluating;             /* only forward passes and their transfers are run */
    struct pt_event *in_transit; /* for each boundary buffer, its latest transfer */
    struct pt_tensor (*boundary)(void *context, int number);
    /* Runs one computation. `next` is the one after it, or NULL. */
    int (*compute)(void *context, const struct pt_action *action, const struct pt_action *next,
                   struct pt_error *error);
    void *context;
};

/* Runs the schedule, which takes all of a step's micro-batches through the stage. */
int pt_pipeline_run(const struct pt_pipeline_stage *stage, struct pt_error *error);

#endif
