/* The cost model for uneven work and unlike devices, stage by stage. Private to it. */
#ifndef PENTAD_PLANNER_COST_UNEVEN_H
#define PENTAD_PLANNER_COST_UNEVEN_H

#include "planner/cost/terms.h"

/* The job as the ranks of one kind see it. */
struct pt_side {
    struct pt_cost_job job;
    struct pt_terms terms;
    struct pt_parts parts;
};

struct pt_uneven {
    const struct pt_mix *mix;
    struct pt_spec spec; /* which the sides point to */
    int layers[PT_MOST_STAGES];
    struct pt_side sides[PT_MOST_KINDS];
};

/* Fills in the time and the memory, and the peak rate of all the devices together. */
int pt_predict_uneven(const struct pt_cost_job *job, struct pt_prediction *prediction, double *peak,
                      struct pt_error *error);

struct pt_stage_share pt_uneven_stage(const struct pt_uneven *uneven, int stage, int layers);

/* One micro-batch on a stage of a team, with any crossing to another maker. */
struct pt_turn pt_uneven_turn(const struct pt_uneven *uneven, const struct pt_team *team, int stage,
                              int layers);

/* Whether the stage's turn is that of the one before, given as many layers. */
bool pt_uneven_repeats(const struct pt_uneven *uneven, const struct pt_team *team, int stage);

/* divide.c: fills in `layers`, and whichever of the spec's split and shares is "auto". */
int pt_uneven_divide(struct pt_uneven *uneven, struct pt_error *error);

#endif
