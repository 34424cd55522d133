/* The planner's part of a report: the prediction, other layouts, the cost and the sweeps. */
#ifndef PENTAD_LAUNCHER_RENDER_PREDICTION_H
#define PENTAD_LAUNCHER_RENDER_PREDICTION_H

#include <stdio.h>

#include "common/json.h"
#include "planner/search/mixing.h"
#include "planner/search/sweep.h"
#include "topology/placement/placement.h"

/* All but the placement may be NULL. */
struct pt_report {
    const struct pt_placement *placement;
    const struct pt_forecast *forecast;
    const struct pt_mixing *mixing;
    const struct pt_budget *budget;
    const struct pt_sweep *sweeps; /* [PT_SWEEP_COUNT] */
};

/* These three need a forecast. */
void pt_print_prediction(FILE *out, const struct pt_report *report);
json_t *pt_prediction_json(const struct pt_report *report); /* members for the top level */
struct pt_bill pt_report_bill(const struct pt_report *report);

json_t *pt_degrees_json(const struct pt_degrees *degrees);
json_t *pt_footprint_json(const struct pt_footprint *memory); /* in GiB */

#endif
