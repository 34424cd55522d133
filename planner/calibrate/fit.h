/* Fitting each stack's three constants to measured runs. */
#ifndef PENTAD_PLANNER_CALIBRATE_FIT_H
#define PENTAD_PLANNER_CALIBRATE_FIT_H

#include "planner/calibrate/runs.h"

/*
 * A calibration from `runs` alone, for the stacks that have enough runs with a step time and a
 * micro-batch, on one kind of device. The runs of the source `without` are left out, unless that
 * is NULL.
 */
int pt_calibration_fit(const struct pt_runs *runs, const char *without,
                       struct pt_calibration *calibration, struct pt_error *error);

#endif
