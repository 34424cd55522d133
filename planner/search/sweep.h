/* The same job on other machines. At each point, what the spec leaves open is searched afresh. */
#ifndef PENTAD_PLANNER_SEARCH_SWEEP_H
#define PENTAD_PLANNER_SEARCH_SWEEP_H

#include "planner/search/budget.h"
#include "planner/search/forecast.h"

enum { PT_MAX_POINTS = 64 };

enum pt_sweep_kind {
    PT_SWEEP_GPUS,
    PT_SWEEP_LINKS, /* real networks, each with its bandwidth and latency */
    PT_SWEEP_BANDWIDTH,
    PT_SWEEP_LATENCY,
    PT_SWEEP_DEVICES,
    PT_SWEEP_COUNT,
};

struct pt_point {
    struct pt_outcome outcome;
    struct pt_bill bill; /* all zeros unless it fits */
    bool planned;        /* this is the plan's own machine */
    double worth;        /* tokens for each GPU-hour, over the plan's */
};

struct pt_sweep {
    int count; /* 0 if it was not asked for */
    struct pt_point points[PT_MAX_POINTS];
    char verdict[PT_REMARK_SIZE];
};

struct pt_sweep_request {
    const struct pt_forecast *forecast;
    const struct pt_budget *budget;
    const struct pt_device_kinds *kinds;
    bool priced_only; /* of the devices, only those with a price */
};

void pt_sweep_run(struct pt_sweep *sweep, enum pt_sweep_kind kind,
                  const struct pt_sweep_request *request);

/* As in --sweep NAME. */
const char *pt_sweep_name(enum pt_sweep_kind kind);

/* What it varies: "Bandwidth of a node". */
const char *pt_sweep_title(enum pt_sweep_kind kind);

#endif
