/* split=auto and shares=auto: measures every rank's speed, for the load balancer to divide by. */
#ifndef PENTAD_WORKER_TRAIN_AUTO_SPLIT_H
#define PENTAD_WORKER_TRAIN_AUTO_SPLIT_H

#include "model/shard.h"
#include "worker/parallel/engine.h"
#include "worker/parallel/job.h"

struct pt_rank_speed {
    double flops; /* per second */
    int64_t free_bytes;
    enum pt_dtype dtype;
};

/* Fills in whichever of the job's split and shares is still to be measured. `ranks` is by RANK. */
int pt_divide_work(struct pt_workload *job, const struct pt_spec *spec,
                   const struct pt_rank_speed *ranks, struct pt_error *error);

/* Every rank calls it, before the engine connects. It does nothing unless the workload asks. */
int pt_balance(struct pt_workload *workload, const struct pt_job *job,
               const struct pt_engine *engine, struct pt_error *error);

#endif
