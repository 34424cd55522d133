/* Lining hosts up so that blocks of ranks fall inside racks and switches. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_ORDER_PACKING_H
#define PENTAD_TOPOLOGY_PLACEMENT_ORDER_PACKING_H

#include "topology/placement/order/problem.h"

struct pt_packer;

/* NULL if memory ran out. */
struct pt_packer *pt_packer_new(const struct pt_problem *problem);

void pt_packer_free(struct pt_packer *packer);

/*
 * Writes all the hosts to `line`. For each size in `blocks` (in ranks, smallest first), every rack
 * and then every switch makes as many whole blocks as it can, and hands its leftovers to the switch
 * above. Returns the work done, in the units of a search.
 */
int64_t pt_pack(struct pt_packer *packer, const int *blocks, int block_count, int *line);

#endif
