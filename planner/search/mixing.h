/* Whether it pays to mix kinds of device in one job. */
#ifndef PENTAD_PLANNER_SEARCH_MIXING_H
#define PENTAD_PLANNER_SEARCH_MIXING_H

#include "planner/search/forecast.h"

struct pt_mixing {
    int count;                              /* of kinds; 0 if there is only one */
    struct pt_outcome alone[PT_MOST_KINDS]; /* each at its own best layout */
    struct pt_outcome even;                 /* the job as asked, without split and shares */
    struct pt_outcome fewer;                /* the best with kinds left out */
    char left_out[PT_NAMES_SIZE];           /* their names */
    /* The job's speed over the sum of `alone`, and over the other two. 0 unless all of them fit. */
    double efficiency, over_even, over_fewer;
    bool leave_out; /* `fewer` is the better choice */
    bool bridged;   /* the job crosses makers */
};

void pt_mixing_judge(struct pt_mixing *mixing, const struct pt_forecast *forecast);

#endif
