/* Plays all stages' schedules against a clock, to predict how long a step takes. */
#ifndef PENTAD_MODEL_TIMELINE_H
#define PENTAD_MODEL_TIMELINE_H

#include "model/schedule.h"

/* What one micro-batch takes in one piece of the model, in any unit of time. */
struct pt_piece_times {
    double forward, backward_input, backward_weights;
    double transfer; /* to or from the next piece, once both ends have started it */
};

/* When a stage gets on with its list after starting an exchange. */
enum pt_exchange_calls {
    PT_CALLS_QUEUE,    /* at once, as on a GPU */
    PT_CALLS_ONE_DEEP, /* once the exchange before it is over, as on the CPU backend */
    PT_CALLS_BLOCK,    /* once it is over */
};

struct pt_timeline {
    struct pt_pipeline pipeline;
    const struct pt_piece_times *pieces; /* stages * chunks, in the model's order */
    enum pt_exchange_calls calls;
};

/*
 * Gives the time until the last stage is done and, unless `idle` is NULL, how much of it each stage
 * spends not computing. Time and memory grow with stages * chunks * micro_batches.
 */
int pt_timeline_play(const struct pt_timeline *timeline, double *makespan, double *idle,
                     struct pt_error *error);

#endif
