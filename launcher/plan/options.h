/* The command line of `pentad plan`. */
#ifndef PENTAD_LAUNCHER_PLAN_OPTIONS_H
#define PENTAD_LAUNCHER_PLAN_OPTIONS_H

#include "launcher/plan/nodes.h"
#include "launcher/plan/replay.h"
#include "planner/search/sweep.h"

/* The strings are NULL if not given. */
struct pt_plan_options {
    struct pt_plan_request request;
    struct pt_replay_request replay; /* whose tables and `json` serve plans too */
    const char *layout, *model, *html, *device, *tokens;
    const char *prices[PT_MAX_PRICES];
    int price_count;
    bool sweeps[PT_SWEEP_COUNT];
    bool sbatch, help;
};

/* Refuses options that do not go together. The caller frees `request.groups` whatever happens. */
int pt_plan_options_read(int argc, char **argv, struct pt_plan_options *options,
                         struct pt_error *error);

void pt_plan_print_usage(void);

#endif
