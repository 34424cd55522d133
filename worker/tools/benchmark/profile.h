/* Timing the operations of one real step, each where it stands and on its own data. */
#ifndef PENTAD_WORKER_TOOLS_BENCHMARK_PROFILE_H
#define PENTAD_WORKER_TOOLS_BENCHMARK_PROFILE_H

#include "kernels/trace/tracer.h"
#include "worker/train/trainer.h"

enum { PT_PROFILE_SAMPLES = 64 };

/* All the calls of one operation with one shape. */
struct pt_profile_entry {
    struct pt_call call; /* without its arguments */
    int64_t calls;
    double samples[PT_PROFILE_SAMPLES]; /* the times of the first calls */
    double seconds;                     /* of one call: their median */
};

struct pt_profile {
    struct pt_profile_entry *entries; /* those that take most of the step first */
    int count, capacity;
};

/*
 * Runs the step, with the same result as pt_trainer_step(). `queued`: the device runs operations
 * after their calls return. The caller zeroes `profile`, and frees its entries.
 */
int pt_profile_step(struct pt_profile *profile, struct pt_trainer *trainer, int64_t step,
                    bool queued, struct pt_step_result *result, struct pt_error *error);

/* Sorts the values. `count` > 0. */
double pt_median(double *values, int64_t count);

#endif
