/* The cost model: how long a training step takes, and how much memory. See docs/cost-model.md. */
#ifndef PENTAD_PLANNER_COST_COST_MODEL_H
#define PENTAD_PLANNER_COST_COST_MODEL_H

#include "planner/cost/prediction.h"

/* Fills in the teams as placement would. The types do not meet inside a group. */
void pt_mix_form_teams(struct pt_mix *mix, const struct pt_gpu_types *types,
                       const struct pt_spec *spec, struct pt_arrangement arrangement);

/* One type's own links within its groups, and those of the `whole` job between them. */
struct pt_network pt_mix_network(const struct pt_wiring *wiring, const struct pt_spec *spec,
                                 const struct pt_network *whole);

/*
 * Takes a few microseconds, and allocates nothing, unless `exact`. Refuses a precision that the
 * device lacks. Whether the stack can run the layout is for the caller to check.
 */
int pt_predict(const struct pt_cost_job *job, struct pt_prediction *prediction,
               struct pt_error *error);

#endif
