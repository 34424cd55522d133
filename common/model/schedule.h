/* A pipeline schedule: the list of what one stage does in a step. */
#ifndef PENTAD_COMMON_MODEL_SCHEDULE_H
#define PENTAD_COMMON_MODEL_SCHEDULE_H

#include <stdbool.h>

#include "common/error.h"

enum pt_action_kind {
    PT_FORWARD,
    PT_BACKWARD, /* layer by layer: the input gradient, then the weight gradients */
    PT_RECEIVE_INPUT,
    PT_SEND_OUTPUT,
    PT_RECEIVE_GRADIENT,
    PT_SEND_GRADIENT,
};

struct pt_action {
    enum pt_action_kind kind;
    int micro_batch;
    /*
     * This transfer and the next go out together. Neighbours that both send first would otherwise
     * wait for each other.
     */
    bool paired;
};

struct pt_schedule {
    struct pt_action *actions;
    int count;
    /* The most micro-batches whose activations are held at once. They are consecutive. */
    int in_flight;
};

/* One forward, one backward (Narayanan et al., 2021), with a flush at the end of the step. */
int pt_schedule_1f1b(struct pt_schedule *schedule, int stages, int stage, int micro_batches,
                     struct pt_error *error);
void pt_schedule_free(struct pt_schedule *schedule);

#endif
