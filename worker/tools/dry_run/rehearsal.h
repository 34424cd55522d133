/* One step of every rank of a job: recorded one rank after another, and then replayed together. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_REHEARSAL_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_REHEARSAL_H

#include "worker/tools/dry_run/replay.h"
#include "worker/train/trainer.h"

/* Each figure is the largest among the stage's ranks. */
struct pt_stage_summary {
    int rank; /* the first to allocate the most; the next three are its own */
    int64_t peak_bytes, communicator_bytes;
    struct pt_memory_plan plan;
    int64_t sent[PT_DIMENSION_COUNT];
    int64_t synchronizations;
    double passes[PT_PHASE_COUNT]; /* seconds for each micro-batch, on the busiest rank */
    double busy;                   /* that rank's F, B and W in all */
};

struct pt_rehearsal {
    /* The caller sets these, and zeroes the rest. */
    const struct pt_options *options;
    struct pt_job job;   /* all but the rank */
    const char *backend; /* the one that the recorder stands in for */

    /* From pt_rehearsal_record(). */
    struct pt_recording recording;
    struct pt_workload workload;
    int micro_batches;
    struct pt_stage_summary *stages;

    /* From pt_rehearsal_replay(), with the stages' times. */
    struct pt_rates rates;
    int64_t calls;
    struct pt_moment end;
};

int pt_rehearsal_record(struct pt_rehearsal *rehearsal, struct pt_error *error);
/* `watcher` may be NULL. */
int pt_rehearsal_replay(struct pt_rehearsal *rehearsal, struct pt_watcher *watcher,
                        struct pt_error *error);
void pt_rehearsal_free(struct pt_rehearsal *rehearsal);

#endif
