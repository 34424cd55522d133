#include "topology/placement/placement.h"

#include <stdlib.h>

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

static int arrange_types(struct pt_placement *placement, struct pt_error *error)
{
    const struct pt_gpu_types *types = &placement->types;
    if (pt_gpu_types_find(placement->hosts, placement->host_count, &placement->types, error))
        return -1;
    for (int host = 0; host < placement->host_count; host++)
        placement->placed[host].type = pt_type_of_host(types, &placement->hosts[host]);
    placement->arrangement = pt_arrange(types, &placement->spec);
    if (placement->arrangement.boundary != PT_BOUNDARY_INSIDE)
        return 0;
    if (!pt_groups_may_mix(types, &placement->spec))
        return pt_refuse_mixed_groups(types, &placement->spec, error);
    struct pt_error fault;
    pt_refuse_mixed_groups(types, &placement->spec, &fault);
    pt_warn(&placement->warnings, "%s", fault.message);
    return 0;
}

static void number_ranks(struct pt_placement *placement)
{
    for (int position = 0, rank = 0; position < placement->host_count; position++) {
        int host = placement->order[position];
        placement->placed[host].group_rank = position;
        placement->placed[host].first_rank = rank;
        for (int task = 0; task < placement->hosts[host].tasks; task++)
            placement->ranks[rank++] = (struct pt_placed_rank){.host = host, .local_rank = task};
    }
}

static void assign_devices(struct pt_placement *placement)
{
    int nics[PT_MAX_GPUS] = {0};
    const struct pt_node *node = NULL;
    for (int i = 0; i < placement->spec.world; i++) {
        struct pt_placed_rank *rank = &placement->ranks[i];
        const struct pt_placed_host *placed = &placement->placed[rank->host];
        if (node != placement->hosts[rank->host].node) {
            node = placement->hosts[rank->host].node;
            pt_node_share_nics(node, nics);
        }
        rank->gpu = placed->gpu_count ? placed->gpus[rank->local_rank % placed->gpu_count] : -1;
        rank->nic = rank->gpu < 0 ? -1 : nics[rank->gpu];
    }
}

static int place(struct pt_placement *placement, const struct pt_model_sizes *model,
                 struct pt_flows *flows, struct pt_error *error)
{
    if (resolve_spec(placement, error) || allocate(placement, error) ||
        arrange_types(placement, error))
        return -1;
    placement->weights = pt_weigh(&placement->spec, model);
    if (pt_flows_build(&placement->spec, &placement->weights, flows, error) ||
        pt_order_hosts(placement, flows, error))
        return -1;
    number_ranks(placement);
    pt_order_gpus(placement, flows);
    assign_devices(placement);
    if (pt_review_placement(placement, flows, error))
        return -1;
    return placement->spec.strict ? pt_warnings_refuse(&placement->warnings, error) : 0;
}

int pt_place_model(const struct pt_spec *spec, const struct pt_model_sizes *model,
                   const struct pt_host *hosts, int host_count, struct pt_placement *placement,
                   struct pt_error *error)
{
    *placement = (struct pt_placement){.spec = *spec, .hosts = hosts, .host_count = host_count};
    if (host_count < 1)
        return pt_refuse(error, "there are no nodes to place ranks on; name at least one");
    struct pt_flows flows = {0};
    int status = place(placement, model, &flows, error);
    pt_flows_free(&flows);
    if (status)
        pt_placement_free(placement);
    return status;
}

int pt_place_as_slurm(const struct pt_placement *placement, struct pt_placement *slurm,
                      struct pt_error *error)
{
    *slurm = (struct pt_placement){.spec = placement->spec,
                                   .hosts = placement->hosts,
                                   .host_count = placement->host_count,
                                   .weights = placement->weights};
    if (allocate(slurm, error)) {
        pt_placement_free(slurm);
        return -1;
    }
    for (int host = 0; host < slurm->host_count; host++) {
        struct pt_placed_host *placed = &slurm->placed[host];
        placed->rack = placement->placed[host].rack;
        for (int gpu = 0; gpu < PT_MAX_GPUS; gpu++)
            if (slurm->hosts[host].gpus & pt_bit(gpu))
                placed->gpus[placed->gpu_count++] = (uint8_t)gpu;
        slurm->order[host] = host;
    }
    number_ranks(slurm);
    assign_devices(slurm);
    return 0;
}

int pt_slurm_rank(const struct pt_placement *placement, const struct pt_placement *slurm, int rank)
{
    const struct pt_placed_rank *own = &placement->ranks[rank];
    const struct pt_host *host = &placement->hosts[own->host];
    int task = own->local_rank;
    if (own->gpu >= 0)
        task += __builtin_popcountll(host->gpus & pt_first_bits(own->gpu)) -
                task % placement->placed[own->host].gpu_count;
    return task < host->tasks ? slurm->placed[own->host].first_rank + task : -1;
}

void pt_placement_free(struct pt_placement *placement)
{
    free(placement->placed);
    free(placement->order);
    free(placement->ranks);
    *placement = (struct pt_placement){0};
}
