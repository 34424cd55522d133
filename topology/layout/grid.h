/* Rank numbering: from a rank to its coordinates and groups. Every spec here is resolved. */
#ifndef PENTAD_TOPOLOGY_LAYOUT_GRID_H
#define PENTAD_TOPOLOGY_LAYOUT_GRID_H

#include "topology/layout/spec.h"

/*
 * The coordinates of `rank`. Its expert coordinate is e in i = et + etp * (e + ep * ed), where i
 * counts the ranks of its pipeline stage in ascending order.
 */
struct pt_degrees pt_grid_coordinates(const struct pt_spec *spec, int rank);

/* The inverse. The expert coordinate follows from the others, and is not read. */
int pt_grid_rank(const struct pt_spec *spec, const struct pt_degrees *coordinates);

/* The difference between two ranks that are neighbours along `axis`. */
int pt_grid_stride(const struct pt_spec *spec, enum pt_axis axis);

/* Which ranks are meant by "the group of a rank". */
enum pt_grid_group {
    PT_GRID_TP,
    PT_GRID_CP,
    PT_GRID_DP,
    PT_GRID_PP,
    PT_GRID_EP,  /* along e: the ranks that hold the same slice of every expert between them */
    PT_GRID_EDP, /* along ed: the ranks that hold the same slice of the same experts */
    PT_GRID_ETP, /* along et: the ranks that hold all the slices of the same experts */
    /* With shard=N: the runs into which ZeRO cuts two of those, and the ranks at one place in each.
     */
    PT_GRID_DP_SHARDS,
    PT_GRID_DP_COPIES,
    PT_GRID_EDP_SHARDS,
    PT_GRID_EDP_COPIES,
};

/* The length of those runs, in PT_GRID_DP or PT_GRID_EDP. ZeRO cuts across context ranks too. */
int pt_grid_shard_run(const struct pt_spec *spec, enum pt_grid_group group);

/*
 * Lists the group of `rank`, itself included, in ascending order, which is also the order of that
 * coordinate. Returns its size. `members` has room for the group; the world always suffices.
 */
int pt_grid_members(const struct pt_spec *spec, int rank, enum pt_grid_group group, int *members);

#endif
