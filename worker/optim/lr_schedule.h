/* Learning-rate schedules. */
#ifndef PENTAD_WORKER_OPTIM_LR_SCHEDULE_H
#define PENTAD_WORKER_OPTIM_LR_SCHEDULE_H

#include <stdint.h>

enum pt_lr_shape {
    PT_LR_CONSTANT,
    PT_LR_COSINE, /* decays right after the warm-up */
    PT_LR_WSD,    /* warm-up, stable, and a linear decay that ends with the run */
    PT_LR_LINEAR, /* decays right after the warm-up */
};

struct pt_lr_schedule {
    enum pt_lr_shape shape;
    double peak, floor;
    double warmup; /* steps; below 1, a fraction of the run, which is rounded up */
    int64_t decay; /* steps; 0 for all after the warm-up, or a fifth of the run (wsd) */
};

/* The rate of step number `step`, from 1, in a run of `steps`. */
double pt_learning_rate(const struct pt_lr_schedule *schedule, int64_t step, int64_t steps);

#endif
