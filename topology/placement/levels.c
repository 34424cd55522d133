#include "topology/placement/levels.h"

#include "topology/placement/crossing.h"

static void add_flow(enum pt_link link, bool same_rail, int weight, struct pt_levels *levels)
{
    bool network = link >= PT_LINK_LEAF;
    const bool leaves[PT_LEVEL_COUNT] = {
        [PT_LEVEL_DOMAIN] = network || link == PT_LINK_PCIE,
        [PT_LEVEL_NODE] = network || link == PT_LINK_RACK,
        [PT_LEVEL_RAIL] = network && !same_rail,
        [PT_LEVEL_LEAF] = link == PT_LINK_SPINE || link == PT_LINK_CORE,
        [PT_LEVEL_SPINE] = link == PT_LINK_CORE,
    };
    levels->total += weight;
    for (int level = 0; level < PT_LEVEL_COUNT; level++)
        levels->leaving[level] += leaves[level] ? weight : 0;
}

static void add_rank(const struct pt_placement *placement, const struct pt_flows *flows, int rank,
                     struct pt_levels *levels)
{
    const struct pt_placed_rank *own = &placement->ranks[rank];
    struct pt_flow list[PT_MAX_FLOWS];
    enum pt_link link = PT_LINK_NONE;
    for (int i = pt_flows_of(flows, rank, list) - 1, last_host = -1; i >= 0; i--) {
        const struct pt_placed_rank *peer = &placement->ranks[list[i].peer];
        if (list[i].peer < rank)
            continue;
        if (peer->host != last_host || peer->host == own->host)
            link = pt_link_between(placement, rank, list[i].peer);
        last_host = peer->host;
        add_flow(link, peer->gpu == own->gpu, list[i].weight, levels);
    }
}

int pt_levels_measure(const struct pt_placement *placement, struct pt_levels *levels,
                      struct pt_error *error)
{
    struct pt_flows flows;
    int status = pt_flows_build(&placement->spec, &placement->weights, &flows, error);
    *levels = (struct pt_levels){0};
    for (int rank = 0; !status && rank < placement->spec.world; rank++)
        add_rank(placement, &flows, rank, levels);
    pt_flows_free(&flows);
    return status;
}
