/* How much of a placement's traffic crosses each level of the hardware. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_LEVELS_H
#define PENTAD_TOPOLOGY_PLACEMENT_LEVELS_H

#include "topology/placement/placement.h"

/* What traffic can leave. */
enum pt_level {
    PT_LEVEL_DOMAIN, /* its NVLink domain, which may be a rack */
    PT_LEVEL_NODE,
    PT_LEVEL_RAIL, /* over the network, for a GPU in another position */
    PT_LEVEL_LEAF,
    PT_LEVEL_SPINE,
    PT_LEVEL_COUNT,
};

/* In the units of the flows' weights. */
struct pt_levels {
    int64_t total, leaving[PT_LEVEL_COUNT];
};

int pt_levels_measure(const struct pt_placement *placement, struct pt_levels *levels,
                      struct pt_error *error);

#endif
