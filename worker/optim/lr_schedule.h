/* Learning-rate schedules. */
#ifndef PENTAD_WORKER_OPTIM_LR_SCHEDULE_H
#define PENTAD_WORKER_OPTIM_LR_SCHEDULE_H

#include <stdint.h>

enum pt_rate_shape {
    PT_RATE_CONSTANT,
    PT_RATE_COSINE, /* decays right after the warm-up */
    PT_RATE_WSD,    /* warm-up, stable, and a linear decay that ends with the run */
};

struct pt_rate_schedule {
    enum pt_rate_shape shape;
    double peak, floor;
    int64_t warmup;
    int64_t decay; /* steps; 0 for all after the warm-up (cosine), or a fifth of the run (wsd) */
};

/* The rate of step number `step`, from 1, in a run of `steps`. */
double pt_learning_rate(const struct pt_rate_schedule *schedule, int64_t step, int64_t steps);

#endif
