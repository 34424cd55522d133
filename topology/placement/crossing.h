/* Which links the groups of a placement have to use, and how much traffic crosses each level. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_CROSSING_H
#define PENTAD_TOPOLOGY_PLACEMENT_CROSSING_H

#include "topology/layout/grid.h"
#include "topology/placement/placement.h"

/* What joins two ranks, from fast to slow. */
enum pt_link {
    PT_LINK_NONE,    /* a rank and itself */
    PT_LINK_GPU,     /* NVLink or its like */
    PT_LINK_RACK,    /* NVLink between two hosts */
    PT_LINK_MEMORY,  /* one host, without GPUs */
    PT_LINK_NODE,    /* one host, whose GPU links are unknown */
    PT_LINK_PCIE,    /* one host, but two link domains */
    PT_LINK_LEAF,    /* one leaf switch */
    PT_LINK_SPINE,   /* two leaves under the same switches */
    PT_LINK_CORE,    /* further apart than that */
    PT_LINK_NETWORK, /* two hosts, in an unknown fabric */
    PT_LINK_COUNT,
};

/* The groups of one dimension. */
struct pt_crossing {
    int size, groups;
    enum pt_link slowest;
    int by_link[PT_LINK_COUNT]; /* how many groups have this as their slowest link */
    int example[PT_LINK_COUNT]; /* a rank in the first of those */
};

enum pt_link pt_link_between(const struct pt_placement *placement, int a, int b);

/* How many of the groups use `link` or a slower one. */
int pt_crossing_count(const struct pt_crossing *crossing, enum pt_link link);

int pt_crossing_measure(const struct pt_placement *placement, enum pt_grid_group group,
                        struct pt_crossing *crossing, struct pt_error *error);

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
