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
