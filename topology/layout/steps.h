/* The steps of pt_place(), in order. Each reads what those before it filled in. */
#ifndef PENTAD_TOPOLOGY_LAYOUT_STEPS_H
#define PENTAD_TOPOLOGY_LAYOUT_STEPS_H

#include "topology/layout/placement.h"

/* Fills in the rack of each placed host. */
int pt_find_racks(struct pt_placement *placement, struct pt_error *error);

/* Fills in `order`. */
int pt_order_hosts(struct pt_placement *placement, struct pt_error *error);

/* Fills in the GPUs of one placed host, whose first rank is known. */
void pt_order_gpus(struct pt_placement *placement, int host);

/* Fills in the warnings. */
int pt_review_placement(struct pt_placement *placement, struct pt_error *error);

#endif
