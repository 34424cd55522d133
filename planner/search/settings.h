/* The inner half of the search: the division of work and the settings, for one set of degrees. */
#ifndef PENTAD_PLANNER_SEARCH_SETTINGS_H
#define PENTAD_PLANNER_SEARCH_SETTINGS_H

#include "planner/search/search.h"

struct pt_contest {
    const struct pt_query *query;
    struct pt_ranking *ranking; /* whose `scored` and `leanest` are kept up */
    double fill;                /* the most of a device's memory that a layout may take */
    bool for_worker;            /* it must suit pentad-train too */
    struct pt_error *obstacle;  /* the first refusal; its status is PT_OK until there is one */
    double bar;                 /* seconds to beat */
    struct pt_candidate best;   /* the last to have beaten it */
};

/* Lowers the bar if any settings beat it. `etp` is as in a spec. */
void pt_settings_try(struct pt_contest *contest, const struct pt_degrees *degrees, int etp);

#endif
