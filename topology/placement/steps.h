/* The steps of pt_place(), in order. Each reads what those before it filled in. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_STEPS_H
#define PENTAD_TOPOLOGY_PLACEMENT_STEPS_H

#include "topology/placement/placement.h"

/* Fills in `order`, and the rack of each placed host. */
int pt_order_hosts(struct pt_placement *placement, const struct pt_flows *flows,
                   struct pt_error *error);

/* Fills in the GPUs of each placed host. Every rank's host and local rank are known. */
void pt_order_gpus(struct pt_placement *placement, const struct pt_flows *flows);

/* Adds the warnings and notes: about the layout, the nodes and the allocation. */
int pt_review_placement(struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_error *error);

/*
 * A part of that. Warns of a fabric NIC that is missing, dead, slow or named otherwise on some
 * hosts than on others with the same GPUs, and of GPUs that are partitioned. NICs are matched by
 * PCI position. A port that is down everywhere is one that nobody cabled. Takes time in proportion
 * to `count`.
 */
void pt_warn_of_odd_nodes(const struct pt_host *hosts, int count, struct pt_warnings *warnings);

#endif
