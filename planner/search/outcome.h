/* One line of a comparison: the best that can be done under some condition, and a word on it. */
#ifndef PENTAD_PLANNER_SEARCH_OUTCOME_H
#define PENTAD_PLANNER_SEARCH_OUTCOME_H

#include "planner/search/search.h"

enum { PT_REMARK_SIZE = 256, PT_TIME_PARTS = PT_DIMENSION_COUNT + 3, PT_MEMORY_PARTS = 5 };

struct pt_outcome {
    char name[PT_KIND_NAME_SIZE]; /* of the condition */
    bool runs;                    /* false if no layout does, whatever the memory */
    struct pt_candidate layout;   /* the fastest that fits; else the leanest */
    char remark[PT_REMARK_SIZE];
};

struct pt_time_part {
    const char *key, *name; /* "tp", "tensor communication" */
    double seconds;
};

struct pt_memory_part {
    const char *name;
    double bytes;
};

static inline bool pt_outcome_fits(const struct pt_outcome *outcome)
{
    return outcome->runs && outcome->layout.prediction.fits;
}

/* Searches, for consecutive ranks on full nodes. Leaves the name. Remarks on a failure. */
void pt_outcome_find(struct pt_outcome *outcome, const struct pt_planner *planner,
                     const struct pt_spec *spec);

/* Remarks on how it differs from `reference`, and on the largest cause. */
void pt_outcome_compare(struct pt_outcome *outcome, const struct pt_candidate *reference);

/* The parts of a step and of the peak, which add up to them. */
void pt_time_parts(const struct pt_step_time *time, struct pt_time_part parts[PT_TIME_PARTS]);
void pt_memory_parts(const struct pt_footprint *memory,
                     struct pt_memory_part parts[PT_MEMORY_PARTS]);

#endif
