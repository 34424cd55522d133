#include "planner/cost/network.h"

#include <stdlib.h>

#include "common/arithmetic.h"

/* One step of a ring under the LL128 protocol, from NCCL's tuning tables. */
#define DOMAIN_LATENCY 1.9e-6
#define PCIE_LATENCY 2.5e-6
#define RDMA_LATENCY 4.0e-6
/* Through the kernel's TCP stack. An assumption. */
#define SOCKET_LATENCY 50e-6

static int smallest_domain(const struct pt_node *node, int usual)
{
    int64_t smallest = node->gpu_count;
    for (int i = 0; i < node->gpu_count; i++) {
        int size = 0;
        for (int j = 0; j < node->gpu_count; j++)
            size += node->gpus[j].domain == node->gpus[i].domain;
        smallest = pt_min(smallest, node->gpus[i].domain == PT_UNKNOWN_DOMAIN ? usual : size);
    }
    return (int)smallest;
}

/* Only the NICs that GPUs are given count: the others serve storage or management. */
static void take_nics(const struct pt_node *node, const struct pt_device_kind *device,
                      struct pt_wiring *wiring)
{
    int chosen[PT_MAX_GPUS];
    pt_node_share_nics(node, chosen);
    uint64_t seen = 0;
    struct pt_wire nic = {.latency = RDMA_LATENCY};
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        if (chosen[gpu] < 0 || seen & pt_bit(chosen[gpu]))
            continue;
        seen |= pt_bit(chosen[gpu]);
        const struct pt_nic *port = &node->nics[chosen[gpu]];
        /* EFA gives each GPU several equally near ports, and NCCL drives them all. */
        int ports = port->kind == PT_NIC_EFA ? node->nic_count / node->gpu_count : 1;
        nic.bandwidth +=
            port->gbps ? (double)pt_max(ports, 1) * port->gbps * 1e9 / 8 : device->nic_bandwidth;
        if (port->kind == PT_NIC_ETHERNET)
            nic.latency = SOCKET_LATENCY;
    }
    if (seen) {
        wiring->nic = nic;
        wiring->nics = __builtin_popcountll(seen);
    }
}

struct pt_wiring pt_wiring_of(const struct pt_node *node, const struct pt_device_kind *device)
{
    bool described = node && node->gpu_count;
    int gpus = described ? node->gpu_count : device->node_gpus;
    bool linked = device->link_bandwidth > 0;
    struct pt_wiring wiring = {
        .node_gpus = gpus,
        .domain_gpus = device->domain_gpus,
        .domain = {linked ? device->link_bandwidth : device->pcie_bandwidth, DOMAIN_LATENCY},
        .peer_bandwidth = linked ? device->peer_bandwidth : device->pcie_bandwidth,
        .pcie = {device->pcie_bandwidth, PCIE_LATENCY},
        .nic = {device->nic_bandwidth * gpus, RDMA_LATENCY},
        .nics = gpus,
        .oversubscription = 1,
    };
    if (described) {
        wiring.domain_gpus = smallest_domain(node, device->domain_gpus);
        if (node->rack_nodes && wiring.domain_gpus == gpus)
            wiring.domain_gpus *= node->rack_nodes;
        take_nics(node, device, &wiring);
    }
    return wiring;
}

/* A group's members are `stride` apart, in a count that may step over the other stages' ranks. */
struct spacing {
    int size, stride;
    int run, stages; /* it counts `run` consecutive ranks out of every `run * stages` */
};

/*
 * How many members of a group share a box of `box` consecutive ranks. Where groups do not tile the
 * boxes, some group straddles two.
 */
static int members_in(int box, struct spacing group, int world)
{
    int span = group.size * group.stride;
    if (world <= box)
        return group.size;
    if (span > group.run && box > group.run)
        box = (int)pt_max(group.run, box / group.stages);
    if (box % span == 0)
        return group.size;
    return (int)pt_max(1, span < box ? group.size / 2 : pt_min(box / group.stride, group.size - 1));
}

static struct pt_reach assume_reach(const struct pt_wiring *wiring, struct spacing group, int world)
{
    /* Given the choice, a job leaves the rest of a rack idle sooner than split a group. */
    int size = group.size, span = size * group.stride, domain = wiring->domain_gpus;
    if (!wiring->racks_given && domain > wiring->node_gpus && span <= domain)
        domain -= domain % span;
    struct pt_reach reach = {
        .size = size,
        .per_domain = members_in(domain, group, world),
        .per_node = members_in(wiring->node_gpus, group, world),
    };
    int leaf = wiring->leaf_nodes * wiring->node_gpus;
    if (size == 1)
        reach.slowest = PT_LINK_NONE;
    else if (reach.per_domain == size)
        reach.slowest = reach.per_node == size ? PT_LINK_GPU : PT_LINK_RACK;
    else if (reach.per_node == size)
        reach.slowest = PT_LINK_PCIE;
    else if (!leaf)
        reach.slowest = PT_LINK_NETWORK;
    else
        reach.slowest = members_in(leaf, group, world) == size ? PT_LINK_LEAF : PT_LINK_SPINE;
    return reach;
}

struct pt_network pt_network_assume(const struct pt_wiring *wiring, const struct pt_spec *spec)
{
    const struct pt_degrees *by = &spec->degrees;
    int etp = pt_spec_etp(spec), below = pt_grid_stride(spec, PT_AXIS_PP), all = pt_world_size(by);
    int edp = (int)pt_max(1, pt_stage_size(by) / (etp * by->ep));
    const struct spacing groups[PT_GRID_GROUPS] = {
        [PT_GRID_TP] = {by->tp, pt_grid_stride(spec, PT_AXIS_TP), all, 1},
        [PT_GRID_CP] = {by->cp, pt_grid_stride(spec, PT_AXIS_CP), all, 1},
        [PT_GRID_DP] = {by->dp, pt_grid_stride(spec, PT_AXIS_DP), all, 1},
        [PT_GRID_PP] = {by->pp, below, all, 1},
        [PT_GRID_EP] = {by->ep, etp, below, by->pp},
        [PT_GRID_EDP] = {edp, etp * by->ep, below, by->pp},
        [PT_GRID_ETP] = {etp, 1, below, by->pp},
    };
    struct pt_network network = {.wiring = *wiring};
    for (int i = 0; i < PT_GRID_GROUPS; i++)
        network.groups[i] = assume_reach(wiring, groups[i], all);
    return network;
}

/* Narrows `reach` to this group's, if that is worse: the mean members in a node and a domain. */
static void measure_group(const struct pt_placement *placement, const int *members,
                          struct pt_reach *reach)
{
    int nodes = 1, domains = 1;
    for (int i = 1; i < reach->size; i++) {
        enum pt_link link = pt_link_between(placement, members[i - 1], members[i]);
        nodes += placement->ranks[members[i - 1]].host != placement->ranks[members[i]].host;
        domains += link >= PT_LINK_PCIE;
    }
    reach->per_node = (int)pt_min(reach->per_node, reach->size / nodes);
    reach->per_domain = (int)pt_min(reach->per_domain, reach->size / domains);
}

static int measure_reach(const struct pt_placement *placement, enum pt_grid_group group,
                         struct pt_reach *reach, struct pt_error *error)
{
    struct pt_crossing crossing;
    if (pt_crossing_measure(placement, group, &crossing, error))
        return -1;
    int *members = calloc(crossing.size, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    *reach = (struct pt_reach){crossing.size, crossing.size, crossing.size, crossing.slowest};
    /* One group for each of the links that some group has as its slowest. */
    for (int link = 0; link < PT_LINK_COUNT; link++) {
        if (!crossing.by_link[link])
            continue;
        pt_grid_members(&placement->spec, crossing.example[link], group, members);
        measure_group(placement, members, reach);
    }
    free(members);
    return 0;
}

int pt_network_measure(const struct pt_wiring *wiring, const struct pt_placement *placement,
                       struct pt_network *network, struct pt_error *error)
{
    network->wiring = *wiring;
    for (int group = 0; group < PT_GRID_GROUPS; group++) {
        struct pt_reach *reach = &network->groups[group];
        if (measure_reach(placement, group, reach, error))
            return -1;
        /* Where a node's links are unknown, they are the device's usual ones. */
        if (reach->slowest == PT_LINK_NODE)
            reach->per_domain = (int)pt_min(reach->per_domain, wiring->domain_gpus);
    }
    return 0;
}
