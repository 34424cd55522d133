/* The order of hosts of several kinds. Each kind is ordered as a job of its own. */
#include <stdlib.h>

#include "topology/placement/steps.h"

/* The layout that one kind's ranks have among themselves; or the nearest, if they have none. */
static struct pt_spec part_of(const struct pt_placement *placement, int ranks)
{
    struct pt_spec spec = placement->spec;
    struct pt_degrees *by = &spec.degrees;
    spec.world = ranks;
    if (placement->arrangement.meeting == PT_MEET_STAGES) {
        by->pp = ranks / pt_stage_size(by);
        return spec;
    }
    if (placement->arrangement.meeting != PT_MEET_REPLICAS)
        by->pp = 1;
    pt_shrink_groups(&spec, ranks / by->pp);
    return spec;
}

static int order_part(struct pt_placement *part, struct pt_error *error)
{
    struct pt_flows flows;
    bool failed = pt_flows_build(&part->spec, &part->weights, &flows, error) ||
                  pt_find_racks(part, error) || pt_order_hosts(part, &flows, error);
    pt_flows_free(&flows);
    return failed ? -1 : 0;
}

/* Room for any one kind. */
struct scratch {
    struct pt_placement part;
    struct pt_host *hosts;
    int *origin; /* of each of those, among all the hosts */
};

/* `before` hosts of earlier kinds come first in each round. */
static int order_kind(struct pt_placement *placement, int kind, int before, struct scratch *scratch,
                      struct pt_error *error)
{
    struct pt_placement *part = &scratch->part;
    part->spec = part_of(placement, placement->kinds.kinds[kind].ranks);
    part->host_count = 0;
    for (int host = 0; host < placement->host_count; host++) {
        if (placement->placed[host].kind != kind)
            continue;
        scratch->hosts[part->host_count] = placement->hosts[host];
        scratch->origin[part->host_count++] = host;
    }
    if (order_part(part, error))
        return -1;
    int rounds = placement->arrangement.rounds, run = part->host_count / rounds;
    for (int i = 0; i < part->host_count; i++)
        placement->order[i / run * (placement->host_count / rounds) + before + i % run] =
            scratch->origin[part->order[i]];
    return 0;
}

int pt_order_by_kind(struct pt_placement *placement, struct pt_error *error)
{
    size_t count = (size_t)placement->host_count;
    struct scratch scratch = {.part = {.weights = placement->weights,
                                       .placed = calloc(count, sizeof(struct pt_placed_host)),
                                       .order = calloc(count, sizeof(int))},
                              .hosts = calloc(count, sizeof(struct pt_host)),
                              .origin = calloc(count, sizeof(int))};
    scratch.part.hosts = scratch.hosts;
    int status = scratch.part.placed && scratch.part.order && scratch.hosts && scratch.origin
                     ? 0
                     : pt_out_of_memory(error);
    for (int kind = 0, before = 0; !status && kind < placement->kinds.count; kind++) {
        status = order_kind(placement, kind, before, &scratch, error);
        before += placement->kinds.kinds[kind].hosts / placement->arrangement.rounds;
    }
    pt_placement_free(&scratch.part);
    free(scratch.hosts);
    free(scratch.origin);
    return status;
}
