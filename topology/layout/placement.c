#include "topology/layout/placement.h"

#include <stdlib.h>

#include "topology/layout/steps.h"

static int resolve_spec(struct pt_placement *placement, struct pt_error *error)
{
    int64_t world = 0;
    for (int i = 0; i < placement->host_count; i++)
        world += placement->hosts[i].tasks;
    if (placement->spec.off)
        return pt_refuse(error, "the layout is off, so there is nothing to place; give degrees, "
                                "such as tp=2");
    if (world > PT_MAX_WORLD)
        return pt_refuse(error, "%lld ranks are over the limit of %d; use fewer nodes",
                         (long long)world, PT_MAX_WORLD);
    if (pt_spec_etp_in_doubt(&placement->spec))
        pt_warn(&placement->warnings,
                "tp=%d with ep=%d is placed for etp=1, but Megatron and DeepSpeed slice experts "
                "over the tensor group; add stack=NAME, or etp=N",
                placement->spec.degrees.tp, placement->spec.degrees.ep);
    return pt_spec_resolve(&placement->spec, (int)world, error);
}

static int allocate(struct pt_placement *placement, struct pt_error *error)
{
    placement->placed = calloc(placement->host_count, sizeof *placement->placed);
    placement->order = calloc(placement->host_count, sizeof *placement->order);
    placement->ranks = calloc(placement->spec.world, sizeof *placement->ranks);
    return placement->placed && placement->order && placement->ranks ? 0 : pt_out_of_memory(error);
}

static void place_tasks(struct pt_placement *placement, int host)
{
    const struct pt_placed_host *placed = &placement->placed[host];
    int nics[PT_MAX_GPUS];
    pt_node_share_nics(placement->hosts[host].node, nics);
    for (int task = 0; task < placement->hosts[host].tasks; task++) {
        int gpu = placed->gpu_count ? placed->gpus[task % placed->gpu_count] : -1;
        placement->ranks[placed->first_rank + task] = (struct pt_placed_rank){
            .host = host, .local_rank = task, .gpu = gpu, .nic = gpu < 0 ? -1 : nics[gpu]};
    }
}

static int place(struct pt_placement *placement, struct pt_error *error)
{
    if (resolve_spec(placement, error) || allocate(placement, error) ||
        pt_order_hosts(placement, error))
        return -1;
    for (int position = 0, rank = 0; position < placement->host_count; position++) {
        int host = placement->order[position];
        placement->placed[host].group_rank = position;
        placement->placed[host].first_rank = rank;
        pt_order_gpus(placement, host);
        place_tasks(placement, host);
        rank += placement->hosts[host].tasks;
    }
    if (pt_review_placement(placement, error))
        return -1;
    return placement->spec.strict ? pt_warnings_refuse(&placement->warnings, error) : 0;
}

int pt_place(const struct pt_spec *spec, const struct pt_host *hosts, int host_count,
             struct pt_placement *placement, struct pt_error *error)
{
    *placement = (struct pt_placement){.spec = *spec, .hosts = hosts, .host_count = host_count};
    if (host_count < 1)
        return pt_refuse(error, "there are no nodes to place ranks on; name at least one");
    int status = place(placement, error);
    if (status)
        pt_placement_free(placement);
    return status;
}

void pt_placement_free(struct pt_placement *placement)
{
    free(placement->placed);
    free(placement->order);
    free(placement->ranks);
    *placement = (struct pt_placement){0};
}
