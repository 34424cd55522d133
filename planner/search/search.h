/* The search through all that a spec leaves open. */
#ifndef PENTAD_PLANNER_SEARCH_SEARCH_H
#define PENTAD_PLANNER_SEARCH_SEARCH_H

#include "planner/search/planner.h"

enum { PT_MAX_RANKED = 8 };

/* A later candidate is a more intricate one, and wins only with less than this share of the time.
 */
#define PT_WORTHWHILE 0.998

struct pt_query {
    const struct pt_planner *planner;
    const struct pt_spec *spec; /* with world, seq and batch. Without `auto`, nothing is open */
    const struct pt_network *network; /* if the degrees are settled and placed; else NULL */
    int wanted;                       /* how many layouts, up to PT_MAX_RANKED */
    double fill; /* the most of a device's memory that one may take; 0 for the default below */
};

struct pt_ranking {
    int count;
    struct pt_candidate best[PT_MAX_RANKED]; /* fastest first; no two have the same degrees */
    struct pt_candidate leanest;             /* if none fits, the one that comes nearest */
    int scored;                              /* how many layouts it predicted */
};

/*
 * Refuses only if no layout can run, whatever the memory. By default a layout must leave some of
 * the device's memory free, for the prediction's error; but only if any does.
 */
int pt_search(const struct pt_query *query, struct pt_ranking *ranking, struct pt_error *error);

/* That default. */
double pt_search_fill(const struct pt_spec *spec);

/* Refuses a layout, with nothing left open, that the model or the stack rules out. */
int pt_search_check(const struct pt_model *model, struct pt_spec *spec, struct pt_error *error);

/* Settles one degree of an `auto` spec. False if it is settled otherwise already. */
bool pt_search_pin(struct pt_spec *spec, enum pt_dimension dimension, int degree);

#endif
