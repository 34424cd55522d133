/*
 * The traffic model: who sends how much to whom. Tensor, context and data groups are rings in rank
 * order, and so are those of the experts' slices and copies. A pipeline is a chain, and an expert
 * group sends all-to-all. With shard=N, a data group is a ring in each run, and one across them.
 */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_FLOWS_H
#define PENTAD_TOPOLOGY_PLACEMENT_FLOWS_H

#include "model/traffic.h"
#include "topology/layout/grid.h"

enum {
    PT_GROUP_KINDS = PT_GRID_EDP_COPIES + 1,
    PT_FULL_WEIGHT = 1 << 20, /* of the heaviest dimension */
    PT_ALL_TO_ALL_PEERS = 64, /* a larger group is modelled by this many, at even distances */
    PT_MAX_FLOWS = PT_ALL_TO_ALL_PEERS + 2 * PT_GROUP_KINDS, /* of one rank */
};

/* What a rank sends in a step, by pt_grid_group. */
struct pt_weights {
    bool from_model; /* they are bytes; otherwise only their ratios mean anything */
    int64_t sent[PT_GROUP_KINDS];
};

/* `spec` is resolved. Without a model, the defaults. */
struct pt_weights pt_weigh(const struct pt_spec *spec, const struct pt_model_sizes *model);

/* Of one dimension, whether or not shard=N has divided its groups. */
static inline int64_t pt_weight_along(const struct pt_weights *weights, enum pt_grid_group group)
{
    const int64_t *sent = weights->sent;
    return sent[group] +
           (group == PT_GRID_DP ? sent[PT_GRID_DP_SHARDS] + sent[PT_GRID_DP_COPIES] : 0);
}

/* All the groups of one kind. */
struct pt_groups {
    enum pt_grid_group kind;
    int size;
    int weight;   /* up to PT_FULL_WEIGHT */
    int *members; /* [world] one group after another */
    int *place;   /* [world] each rank's index in `members` */
};

struct pt_flows {
    int count;
    struct pt_groups groups[PT_GROUP_KINDS]; /* those that send anything, the heaviest first */
};

/* The traffic between two ranks, both ways together. */
struct pt_flow {
    int peer, weight;
};

/* Free the result even if this fails. */
int pt_flows_build(const struct pt_spec *spec, const struct pt_weights *weights,
                   struct pt_flows *flows, struct pt_error *error);

void pt_flows_free(struct pt_flows *flows);

/* Lists the flows of `rank` and returns their number. A peer may come more than once. */
int pt_flows_of(const struct pt_flows *flows, int rank, struct pt_flow list[PT_MAX_FLOWS]);

/* The members of the group of `rank`, in ascending order. */
static inline const int *pt_group_of(const struct pt_groups *groups, int rank)
{
    return groups->members + groups->place[rank] - groups->place[rank] % groups->size;
}

/* The length of the run of ranks that the first group shares with those that it interleaves. */
static inline int pt_group_span(const struct pt_groups *groups)
{
    return groups->members[groups->size - 1] + groups->members[1];
}

#endif
