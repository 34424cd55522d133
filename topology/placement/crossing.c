#include "topology/placement/crossing.h"

#include <stdlib.h>

#include "common/arithmetic.h"

static enum pt_link between_hosts(const struct pt_path *a, const struct pt_path *b)
{
    if (!a->depth || !b->depth)
        return PT_LINK_NETWORK;
    int64_t apart = pt_max(a->depth, b->depth) - pt_path_shared(a, b);
    return apart == 0 ? PT_LINK_LEAF : apart == 1 ? PT_LINK_SPINE : PT_LINK_CORE;
}

static enum pt_link between_gpus(const struct pt_node *node, int a, int b)
{
    if (a < 0 || b < 0)
        return PT_LINK_MEMORY;
    if (node->gpus[a].domain == PT_UNKNOWN_DOMAIN || node->gpus[b].domain == PT_UNKNOWN_DOMAIN)
        return PT_LINK_NODE;
    return node->gpus[a].domain == node->gpus[b].domain ? PT_LINK_GPU : PT_LINK_PCIE;
}

static bool share_rack(const struct pt_placement *placement, int a, int b)
{
    int rack = placement->placed[placement->ranks[a].host].rack;
    return rack != PT_NO_RACK && rack == placement->placed[placement->ranks[b].host].rack;
}

static enum pt_link link_without_racks(const struct pt_placement *placement, int a, int b)
{
    const struct pt_placed_rank *from = &placement->ranks[a], *to = &placement->ranks[b];
    const struct pt_host *host = &placement->hosts[from->host];
    if (a == b)
        return PT_LINK_NONE;
    if (from->host != to->host)
        return between_hosts(&host->path, &placement->hosts[to->host].path);
    return between_gpus(host->node, from->gpu, to->gpu);
}

/* Links nest like a tree, so no pair is further apart than the first rank and some other. */
static enum pt_link slowest_link(const struct pt_placement *placement, const int *ranks, int count)
{
    enum pt_link slowest = PT_LINK_NONE;
    bool one_rack = true;
    for (int i = 1; i < count; i++) {
        slowest = pt_max(slowest, link_without_racks(placement, ranks[0], ranks[i]));
        one_rack &= share_rack(placement, ranks[0], ranks[i]);
    }
    return one_rack && slowest >= PT_LINK_LEAF ? PT_LINK_RACK : slowest;
}

enum pt_link pt_link_between(const struct pt_placement *placement, int a, int b)
{
    return slowest_link(placement, (const int[]){a, b}, 2);
}

int pt_crossing_count(const struct pt_crossing *crossing, enum pt_link link)
{
    int count = 0;
    for (int slower = link; slower < PT_LINK_COUNT; slower++)
        count += crossing->by_link[slower];
    return count;
}

int pt_crossing_measure(const struct pt_placement *placement, enum pt_grid_group group,
                        struct pt_crossing *crossing, struct pt_error *error)
{
    int world = placement->spec.world;
    int *members = calloc(world, sizeof *members);
    bool *seen = calloc(world, sizeof *seen);
    int status = members && seen ? 0 : pt_out_of_memory(error);

    *crossing = (struct pt_crossing){0};
    for (int rank = 0; !status && rank < world; rank++) {
        if (seen[rank])
            continue;
        crossing->size = pt_grid_members(&placement->spec, rank, group, members);
        crossing->groups++;

        for (int i = 0; i < crossing->size; i++)
            seen[members[i]] = true;
        enum pt_link slowest = slowest_link(placement, members, crossing->size);
        if (crossing->by_link[slowest]++ == 0)
            crossing->example[slowest] = rank;
        crossing->slowest = pt_max(crossing->slowest, slowest);
    }
    free(members);
    free(seen);
    return status;
}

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
