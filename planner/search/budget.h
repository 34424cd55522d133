/* A whole run's time, money and storage, and the same job on other machines. */
#ifndef PENTAD_PLANNER_SEARCH_BUDGET_H
#define PENTAD_PLANNER_SEARCH_BUDGET_H

#include "planner/search/plan.h"
#include "planner/search/planner.h"

enum { PT_MAX_PRICES = 24, PT_CHECKPOINT_MINUTES = 30 };

/* What the user has said. All zeros is nothing. */
struct pt_budget {
    double tokens;
    double price; /* dollars a GPU-hour, of the device that is planned for */
    int price_count;
    struct pt_price {
        const struct pt_device_type *device;
        double dollars;
    } prices[PT_MAX_PRICES];
};

/* Each is 0 if it needs tokens or a price, and there is none. */
struct pt_bill {
    double steps, days, gpu_hours, dollars;
    double price, dollars_per_billion_tokens;
};

/* Bytes, and bytes a second. */
struct pt_storage_needs {
    double data_rate;
    double checkpoint;
    double background_rate; /* to write one in PT_CHECKPOINT_MINUTES */
    double blocking_rate;   /* to write one in 1% of that */
};

/* "1T", "300B", "2.5m", "1e12" or "15_000_000". */
int pt_budget_read_tokens(struct pt_budget *budget, const char *text, struct pt_error *error);

/* "2.50", "$2.50" or "h100=2.5,a100=1.2". Adds to the prices that are there. Borrows `types`. */
int pt_budget_read_prices(struct pt_budget *budget, const char *text,
                          const struct pt_device_types *types, struct pt_error *error);

/* The price that was given for `device` by name; else `otherwise`. */
double pt_budget_price(const struct pt_budget *budget, const struct pt_device_type *device,
                       double otherwise);

/* Likewise, as a mean over the planner's ranks. 0 if some type has no price. */
double pt_budget_mean_price(const struct pt_budget *budget, const struct pt_planner *planner,
                            double otherwise);

struct pt_bill pt_bill_of(const struct pt_candidate *layout, double tokens, double price);

struct pt_storage_needs pt_storage_of(const struct pt_model *model,
                                      const struct pt_candidate *layout);

enum { PT_MAX_POINTS = 64 };

enum pt_sweep_kind {
    PT_SWEEP_GPUS,
    PT_SWEEP_LINKS, /* real networks, each with its bandwidth and latency */
    PT_SWEEP_BANDWIDTH,
    PT_SWEEP_LATENCY,
    PT_SWEEP_DEVICES,
    PT_SWEEP_COUNT,
};

extern const struct pt_sweep_axis {
    const char *name, *title; /* as in --sweep NAME; and "Bandwidth of a node" */
    const struct pt_sweep_link *links;
} pt_sweep_axes[PT_SWEEP_COUNT];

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
    const struct pt_plan *plan;
    const struct pt_budget *budget;
    const struct pt_device_types *types;
    bool priced_only; /* of the devices, only those with a price */
};

/* At each point, what the spec leaves open is searched afresh. */
void pt_sweep_run(struct pt_sweep *sweep, enum pt_sweep_kind kind,
                  const struct pt_sweep_request *request);

#endif
