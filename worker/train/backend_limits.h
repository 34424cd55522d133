/* What a backend cannot run, found before anything is allocated. */
#ifndef PENTAD_WORKER_TRAIN_BACKEND_LIMITS_H
#define PENTAD_WORKER_TRAIN_BACKEND_LIMITS_H

#include "model/shard.h"
#include "worker/parallel/engine.h"

int pt_check_backend_limits(const struct pt_workload *workload, const struct pt_engine *engine,
                            struct pt_error *error);

#endif
