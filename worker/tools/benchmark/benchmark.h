/* --benchmark: how fast each operation and a whole step run, beside what the device can do. */
#ifndef PENTAD_WORKER_TOOLS_BENCHMARK_BENCHMARK_H
#define PENTAD_WORKER_TOOLS_BENCHMARK_BENCHMARK_H

#include "worker/train/trainer.h"

/* Every rank calls it, and rank 0 prints. */
int pt_benchmark(const struct pt_options *given, const struct pt_job *job, struct pt_engine *engine,
                 struct pt_error *error);

#endif
