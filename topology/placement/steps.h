/* The steps of pt_place(), in order. Each reads what those before it filled in. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_STEPS_H
#define PENTAD_TOPOLOGY_PLACEMENT_STEPS_H

#include "topology/placement/placement.h"

/* Fills in the rack of each placed host. */
int pt_find_racks(struct pt_placement *placement, struct pt_error *error);

/* Fills in `order`. */
int pt_order_hosts(struct pt_placement *placement, const struct pt_flows *flows,
                   struct pt_error *error);

/* In its place, where there are several kinds. */
int pt_order_by_kind(struct pt_placement *placement, struct pt_error *error);

/* Fills in the GPUs of each placed host. Every rank's host and local rank are known. */
void pt_order_gpus(struct pt_placement *placement, const struct pt_flows *flows);

/* These add the warnings and notes: about the layout and the nodes, and about the allocation. */
int pt_review_placement(struct pt_placement *placement, struct pt_error *error);
int pt_review_allocation(struct pt_placement *placement, const struct pt_flows *flows,
                         struct pt_error *error);

#endif
