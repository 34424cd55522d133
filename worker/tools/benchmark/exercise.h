/* Plain work that keeps a device as busy as it can be: a large matrix product, or a large copy. */
#ifndef PENTAD_WORKER_TOOLS_BENCHMARK_EXERCISE_H
#define PENTAD_WORKER_TOOLS_BENCHMARK_EXERCISE_H

#include "worker/parallel/engine.h"

enum pt_exercise_kind { PT_EXERCISE_PRODUCT, PT_EXERCISE_COPY };

struct pt_exercise {
    const struct pt_engine *engine;
    enum pt_exercise_kind kind;
    struct pt_tensor memory;
    struct pt_tensor out, a, b; /* square; a copy has no b */
    double seconds;             /* of one run, roughly */
};

/*
 * Doubles the side until one run takes `seconds`, or a larger one would tell nothing new or take
 * over a quarter of the free memory. So it suits a GPU, a CPU and the simulator alike.
 */
int pt_exercise_open(struct pt_exercise *exercise, const struct pt_engine *engine,
                     enum pt_exercise_kind kind, double seconds, struct pt_error *error);
/* Takes one that is zeroed, too. */
void pt_exercise_close(struct pt_exercise *exercise);

/* Queues one run. */
void pt_exercise_run(const struct pt_exercise *exercise);

struct pt_ceilings {
    double flops, bandwidth; /* per second; a copy's bytes count once read and once written */
    int64_t product_side, copy_bytes;
};

int pt_ceilings_measure(struct pt_ceilings *ceilings, const struct pt_engine *engine,
                        struct pt_error *error);

#endif
