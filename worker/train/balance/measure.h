/* split=auto and shares=auto: a short measurement of every rank, before the work is divided. */
#ifndef PENTAD_WORKER_TRAIN_BALANCE_MEASURE_H
#define PENTAD_WORKER_TRAIN_BALANCE_MEASURE_H

#include "model/shard.h"
#include "worker/parallel/engine.h"
#include "worker/parallel/job.h"

/* Every rank calls it, before the engine connects. It does nothing unless the workload asks. */
int pt_balance(struct pt_workload *workload, const struct pt_job *job,
               const struct pt_engine *engine, struct pt_error *error);

#endif
