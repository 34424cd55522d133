/* A layout for an allocation, what it comes to, and how others compare. */
#ifndef PENTAD_PLANNER_SEARCH_FORECAST_H
#define PENTAD_PLANNER_SEARCH_FORECAST_H

#include "planner/search/outcome.h"

enum { PT_MAX_LISTED = 5, PT_MAX_OBVIOUS = 5 };

struct pt_forecast {
    struct pt_planner planner;
    struct pt_spec asked; /* with its world, and with all that had to be assumed */
    bool assumed_seq, assumed_batch;
    struct pt_candidate layout; /* as chosen under `auto`, and otherwise as asked */
    int scored;                 /* how many layouts the search predicted */
    int gpus_needed;            /* if no layout fits these GPUs: how many would do; else 0 */

    /* Both are compared with `layout`. The best are scored on their real placement. */
    int best_count, obvious_count;
    struct pt_outcome best[PT_MAX_LISTED], obvious[PT_MAX_OBVIOUS];

    struct pt_warnings notes; /* what had to be assumed */
};

/*
 * Under `auto`, refuses if nothing fits, and says how many GPUs would. The result rests on floating
 * point and on local files, so in a live step one task calls this, and tells the others.
 */
int pt_forecast_make(struct pt_forecast *forecast, const struct pt_planner_request *request,
                     struct pt_error *error);

/* The same job, with everything open that is not mathematics. */
struct pt_spec pt_forecast_reopen(struct pt_spec spec);

/* Fills in `obvious`: the layouts that one would try first. */
void pt_forecast_try_obvious(struct pt_forecast *forecast);

#endif
