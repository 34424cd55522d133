/* A device's peak rates, as measured by a large matmul and a large copy. */
#ifndef PENTAD_WORKER_MONITOR_ROOFLINE_H
#define PENTAD_WORKER_MONITOR_ROOFLINE_H

#include "worker/parallel/engine.h"

enum pt_microbenchmark_kind { PT_MICROBENCHMARK_MATMUL, PT_MICROBENCHMARK_COPY };

struct pt_microbenchmark {
    const struct pt_engine *engine;
    enum pt_microbenchmark_kind kind;
    struct pt_tensor memory, narrow_memory;
    enum pt_recipe recipe;
    struct pt_narrow_matmul narrow; /* with a recipe, it runs in the matmul's place */
    struct pt_tensor out, a, b;     /* square; a copy has no b */
    double seconds;                 /* of one run, roughly */
};

/*
 * Doubles the side until one run takes `seconds`, or a larger one would tell nothing new or take
 * over a quarter of the free memory. So it suits a GPU, a CPU and the simulator alike.
 */
int pt_microbenchmark_open(struct pt_microbenchmark *bench, const struct pt_engine *engine,
                           enum pt_microbenchmark_kind kind, enum pt_recipe recipe, double seconds,
                           struct pt_error *error);
/* Takes one that is zeroed, too. */
void pt_microbenchmark_close(struct pt_microbenchmark *bench);

/* Queues one run. */
void pt_microbenchmark_run(const struct pt_microbenchmark *bench);
/* A matmul's, per second. */
double pt_microbenchmark_flops(const struct pt_microbenchmark *bench);

struct pt_roofline {
    double flops, bandwidth; /* per second; a copy's bytes count once read and once written */
    double narrow_flops;     /* in the recipe; without one, `flops` again */
    int64_t matmul_side, copy_bytes;
};

int pt_roofline_measure(struct pt_roofline *roofline, const struct pt_engine *engine,
                        enum pt_recipe recipe, struct pt_error *error);

#endif
