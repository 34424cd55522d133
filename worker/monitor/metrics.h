/* The metrics file: one line of JSON for each step. Trouble with it never ends a run. */
#ifndef PENTAD_WORKER_MONITOR_METRICS_H
#define PENTAD_WORKER_MONITOR_METRICS_H

#include "worker/monitor/metrics_file.h"
#include "worker/monitor/monitor.h"

/* What rank 0 knows of a step as soon as it is over. */
struct pt_step_record {
    struct pt_step_result result;
    double tokens_per_second;
    bool has_experts, evaluated;
    double eval_loss;
};

void pt_metrics_write(struct pt_metrics_file *file, const struct pt_step_record *record,
                      const struct pt_review *review);

#endif
