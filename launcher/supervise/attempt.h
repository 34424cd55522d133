/* One start of the user's step, and why it ended. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_ATTEMPT_H
#define PENTAD_LAUNCHER_SUPERVISE_ATTEMPT_H

#include <stdint.h>

#include "launcher/supervise/allocation.h"
#include "launcher/supervise/command.h"

enum pt_cause {
    PT_CAUSE_DONE,
    PT_CAUSE_BAD_INPUT,
    PT_CAUSE_CANCELLED, /* by the user, or by Slurm, as in preemption */
    PT_CAUSE_STOPPED,   /* on request, to go on later */
    PT_CAUSE_TIME_LIMIT,
    PT_CAUSE_LOST_NODE,
    PT_CAUSE_BLAMED_RANK,
    PT_CAUSE_FAILED, /* with no node at fault */
};

/* As in the record. */
const char *pt_cause_name(enum pt_cause cause);

struct pt_attempt {
    /* The caller sets these. The step runs on the working nodes. */
    struct pt_allocation *allocation;
    const struct pt_srun_command *command;
    const char *record;
    int64_t record_offset; /* where this start's events begin */
    int restarts;

    enum pt_cause cause;
    int status; /* for a shell */
    /* From pentad-train, once it has made a step; else 0. */
    int ranks, batch, mbs;
};

/*
 * Returns when the step has left the usable nodes, and those at fault are blamed or lost. At the
 * time limit it calls `out_of_time` without waiting for that, since Slurm is about to kill us too.
 */
int pt_attempt_run(struct pt_attempt *attempt, void (*out_of_time)(void *context), void *context,
                   struct pt_error *error);

#endif
