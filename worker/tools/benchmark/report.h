/* The two ways to print a benchmark. */
#ifndef PENTAD_WORKER_TOOLS_BENCHMARK_REPORT_H
#define PENTAD_WORKER_TOOLS_BENCHMARK_REPORT_H

#include "worker/tools/benchmark/figures.h"

void pt_benchmark_print_text(const struct pt_measurements *measured);
int pt_benchmark_print_json(FILE *file, const struct pt_measurements *measured,
                            struct pt_error *error);

#endif
