/* A table of training runs, in the columns that docs/cost-model.md lists. */
#ifndef PENTAD_PLANNER_CALIBRATE_RUNS_H
#define PENTAD_PLANNER_CALIBRATE_RUNS_H

#include "planner/calibrate/setup.h"

struct pt_run {
    char id[PT_RUN_TEXT_SIZE], source[PT_RUN_TEXT_SIZE], model_name[PT_RUN_TEXT_SIZE];
    struct pt_run_setup setup;
    double step_seconds, peak_memory; /* as measured, the second in bytes; 0 if not given */
    bool ran;                         /* it has some measurement */
};

struct pt_runs {
    struct pt_run *runs;
    int count, capacity;
};

/* On failure there is nothing to free. */
int pt_runs_read(const char *path, const struct pt_device_kinds *kinds, struct pt_runs *runs,
                 struct pt_error *error);
void pt_runs_free(struct pt_runs *runs);

#endif
