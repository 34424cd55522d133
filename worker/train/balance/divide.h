/* Dividing layers among stages, and micro-batches among replicas, by their ranks' speeds. */
#ifndef PENTAD_WORKER_TRAIN_BALANCE_DIVIDE_H
#define PENTAD_WORKER_TRAIN_BALANCE_DIVIDE_H

#include "model/shard.h"
#include "topology/layout/spec.h"

struct pt_rank_speed {
    double flops; /* per second */
    int64_t free_bytes;
    enum pt_dtype dtype;
};

/* Fills in whichever of the job's split and shares is still to be measured. `ranks` is by RANK. */
int pt_divide_work(struct pt_workload *job, const struct pt_spec *spec,
                   const struct pt_rank_speed *ranks, struct pt_error *error);

#endif
