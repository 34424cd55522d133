/* What a table says was run, and its prediction. No measurement is in sight here. */
#ifndef PENTAD_PLANNER_CALIBRATE_SETUP_H
#define PENTAD_PLANNER_CALIBRATE_SETUP_H

#include "planner/cost/cost.h"

enum { PT_RUN_TEXT_SIZE = 160 };

struct pt_run_setup {
    char framework[PT_RUN_TEXT_SIZE];
    struct pt_model model;
    struct pt_spec spec;          /* mbs, zero and recompute are open where the table is silent */
    struct pt_device_kind device; /* of a mixture: the slowest, with the smallest memory */
    bool nics_assumed;            /* it spans nodes, and the table does not say what joins them */
    bool mixed;
    struct pt_network network;
    enum pt_precision precision;
    bool unfused_attention, whole_sequences, loss_scaling;
};

struct pt_software pt_run_software(const struct pt_run_setup *setup,
                                   const struct pt_calibration *calibration);

/* It points into both. */
struct pt_cost_job pt_run_job(const struct pt_run_setup *setup, const struct pt_software *software);

/* Refuses a setup that cannot be predicted. The function below takes only one that can. */
int pt_run_check(const struct pt_run_setup *setup, struct pt_error *error);

/* What the table leaves open is taken to be the first of the usual choices that fits. */
struct pt_prediction pt_run_predict(const struct pt_run_setup *setup,
                                    const struct pt_software *software);

#endif
