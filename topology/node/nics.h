/* Which of a node's NICs carry a job's traffic. Names play no part, since nodes differ in them. */
#ifndef PENTAD_TOPOLOGY_NODE_NICS_H
#define PENTAD_TOPOLOGY_NODE_NICS_H

#include "topology/node/draft.h"

/*
 * The set of fabric NICs that are nearest to the GPU. The fabric is the kind of NIC that has the
 * most bandwidth in all, less its dead ports and those too slow to be meant for it.
 */
uint64_t pt_nics_nearest(const struct pt_draft *draft, int gpu);

#endif
