/* The metrics file: one line of JSON for each step. */
#ifndef PENTAD_WORKER_METRICS_H
#define PENTAD_WORKER_METRICS_H

#include <stdio.h>

#include "worker/trainer.h"

struct pt_metrics {
    const char *path; /* NULL to write nothing */
    bool has_experts;
    FILE *file;
};

/*
 * Refuses a file that cannot be written, or that holds anything but metrics. Earlier metrics are
 * replaced, but not before there is a step to replace them with.
 */
int pt_metrics_open(struct pt_metrics *metrics, struct pt_error *error);
int pt_metrics_write(struct pt_metrics *metrics, const struct pt_step_result *result,
                     double tokens_per_second, struct pt_error *error);
int pt_metrics_close(struct pt_metrics *metrics, struct pt_error *error);

#endif
