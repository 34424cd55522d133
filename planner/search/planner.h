/* What a plan is made for: a model, a machine and the software, whatever the layout. */
#ifndef PENTAD_PLANNER_SEARCH_PLANNER_H
#define PENTAD_PLANNER_SEARCH_PLANNER_H

#include "planner/cost/cost.h"

#define PT_GIB 1073741824.0

struct pt_planner_request {
    const struct pt_spec *spec;
    const struct pt_model *model;
    const struct pt_host *hosts;
    int host_count;
    const struct pt_device_kinds *kinds;
    const struct pt_calibration *calibration;
    const char *device; /* in place of the hosts' own GPUs; or NULL */
    bool must_know;     /* refuse a GPU whose name is not in the table */
    double cpu_memory;  /* bytes for each rank, if the ranks compute on CPUs; else 0 */
};

enum { PT_NAMES_SIZE = 160 };

/* All the hosts of one kind. Where a host's own GPUs differ: the slowest, with the least memory. */
struct pt_fleet {
    struct pt_device_kind device;
    struct pt_wiring wiring;
    int maker;
};

struct pt_planner {
    struct pt_model model;
    struct pt_gpu_kinds kinds;             /* which point into the request's hosts */
    struct pt_fleet fleets[PT_MOST_KINDS]; /* by kind; not read if there is only one */
    char name[PT_NAMES_SIZE];              /* of all their devices */
    struct pt_device_kind device; /* of several kinds: the slowest, with the least memory of any */
    struct pt_wiring wiring;
    struct pt_software software;
    enum pt_precision precision;
    bool on_cpus;
    bool stand_in; /* the GPUs are unknown, and `device` is only assumed */
    bool divides;  /* a search chooses split and shares as well */
};

/* A layout with nothing left open, and what it comes to. */
struct pt_candidate {
    struct pt_spec spec;
    struct pt_prediction prediction;
};

int pt_planner_init(struct pt_planner *planner, const struct pt_planner_request *request,
                    struct pt_error *error);

/* Drops all but `count` kinds from `first`. Returns their ranks. */
int pt_planner_keep(struct pt_planner *planner, int first, int count);

bool pt_planner_is_bridged(const struct pt_planner *planner);

/*
 * The kinds and their arrangement under a layout. In a world of another size, the kinds keep their
 * proportions. Refuses what placement would.
 */
int pt_planner_arrange(const struct pt_planner *planner, const struct pt_spec *spec,
                       struct pt_gpu_kinds *kinds, struct pt_arrangement *arrangement,
                       struct pt_error *error);

/* `exact` and `fill` are pt_cost_job's. */
struct pt_scoring {
    const struct pt_network *network;
    bool exact;
    double fill;
};

/* Fills in the prediction, and any split or shares that is "auto". */
int pt_planner_score(const struct pt_planner *planner, struct pt_scoring scoring,
                     struct pt_candidate *candidate, struct pt_error *error);

/*
 * Gives `spec`, whose world is known, a usual seq and batch where it has none. They are part of the
 * mathematics, so they are assumed once, and never searched for.
 */
void pt_planner_assume_sizes(const struct pt_model *model, struct pt_spec *spec);

#endif
