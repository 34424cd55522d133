/* Which kind of device each stage of each replica runs on. */
#ifndef PENTAD_PLANNER_COST_MIX_H
#define PENTAD_PLANNER_COST_MIX_H

#include "planner/cost/network.h"
#include "topology/placement/kinds.h"

enum { PT_MOST_STAGES = 256, PT_MOST_TEAMS = 2 * PT_MOST_KINDS };

struct pt_mix_kind {
    const struct pt_device_kind *device;
    struct pt_network network;
    int maker; /* kinds with different numbers meet through the bridge */
};

/* Consecutive replicas that are alike. */
struct pt_team {
    int replicas;
    uint8_t kinds[PT_MOST_STAGES]; /* by stage */
};

struct pt_mix {
    int kind_count, team_count;
    struct pt_mix_kind kinds[PT_MOST_KINDS];
    struct pt_team teams[PT_MOST_TEAMS];
};

/* Fills in the teams as placement would. The kinds do not meet inside a group. */
void pt_mix_form_teams(struct pt_mix *mix, const struct pt_gpu_kinds *kinds,
                       const struct pt_spec *spec, struct pt_arrangement arrangement);

/* One kind's own links within its groups, and those of the `whole` job between them. */
struct pt_network pt_mix_network(const struct pt_wiring *wiring, const struct pt_spec *spec,
                                 const struct pt_network *whole);

#endif
