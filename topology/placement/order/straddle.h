/*
 * The tensor and expert groups that straddle racks. A collective runs at the pace of its slowest
 * link, so beyond its edges such a group pays the network's price for all its traffic.
 */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_ORDER_STRADDLE_H
#define PENTAD_TOPOLOGY_PLACEMENT_ORDER_STRADDLE_H

#include "topology/placement/order/problem.h"

struct pt_straddle {
    int unit_size;
    int kind_count; /* 0 if the job has no racks */
    const struct pt_groups *kinds[PT_GROUP_KINDS];
    int *cuts[PT_GROUP_KINDS]; /* by group: how many members lie in another rack than the last */
    int64_t weight;            /* of all the traffic of the groups that have cuts */
};

/* As if all the seats were in one rack. Free it even if this fails. */
int pt_straddle_start(const struct pt_problem *problem, struct pt_straddle *straddle,
                      struct pt_error *error);

void pt_straddle_free(struct pt_straddle *straddle);

/* Follows `unit` to `rack`, before `seats` does. */
void pt_straddle_move(struct pt_straddle *straddle, const struct pt_seat *seats, int unit,
                      int rack);

#endif
