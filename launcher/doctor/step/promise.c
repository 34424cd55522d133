/* What the planner's cost model expects of each group, at the size that was measured. */
#include "launcher/doctor/step/rates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "planner/cost/transfer.h"

static struct pt_reach reach_of(const struct pt_placement *placement, const int *ranks, int size)
{
    struct pt_reach reach = {.size = size};
    int nodes = 1, domains = 1;
    for (int i = 1; i < size; i++) {
        enum pt_link link = pt_link_between(placement, ranks[i - 1], ranks[i]);
        nodes += placement->ranks[ranks[i - 1]].host != placement->ranks[ranks[i]].host;
        domains += link >= PT_LINK_PCIE;
        reach.slowest = pt_max(reach.slowest, link);
    }
    reach.per_node = size / nodes;
    reach.per_domain = size / domains;
    return reach;
}

static double seconds_for(const struct pt_operation_rates *rates, const struct pt_wiring *wiring,
                          struct pt_reach reach)
{
    /* Where a node's links are unknown, they are the device's usual ones. */
    if (reach.slowest == PT_LINK_NODE)
        reach.per_domain = (int)pt_min(reach.per_domain, wiring->domain_gpus);
    if (!strcmp(rates->operation, "all-gather") || !strcmp(rates->operation, "reduce-scatter"))
        return pt_ring_seconds(wiring, &reach, rates->bytes);
    if (!strcmp(rates->operation, "all-to-all"))
        return pt_exchange_seconds(wiring, &reach, rates->bytes, 1);
    return pt_shift_seconds(wiring, &reach, rates->bytes);
}

/* A group is as slow as the least of its nodes. */
static void promise(const struct pt_operation_rates *rates, const struct pt_placement *placement,
                    const struct pt_wiring *wirings, struct pt_group_rate *group)
{
    struct pt_reach reach = reach_of(placement, group->ranks, rates->size);
    double seconds = 0;
    group->slowest = reach.slowest;
    for (int i = 0; i < rates->size; i++) {
        const struct pt_placed_rank *rank = &placement->ranks[group->ranks[i]];
        if (rank->gpu < 0 || !wirings[rank->host].node_gpus)
            return;
        seconds = fmax(seconds, seconds_for(rates, &wirings[rank->host], reach));
    }
    group->promised = rates->bus_bytes / seconds;
}

/* All zeros if its GPUs are not in the table. */
static struct pt_wiring wiring_of(const struct pt_host *host, const struct pt_device_kinds *devices)
{
    struct pt_error unknown;
    const struct pt_device_kind *device =
        host->gpus ? pt_device_kind_find(
                         devices, host->node->gpus[__builtin_ctzll(host->gpus)].model, &unknown)
                   : NULL;
    return device ? pt_wiring_of(host->node, device) : (struct pt_wiring){0};
}

int pt_link_rates_promise(struct pt_link_rates *rates, const struct pt_placement *placement,
                          const struct pt_device_kinds *devices, struct pt_error *error)
{
    struct pt_wiring *wirings = calloc(placement->host_count, sizeof *wirings);
    if (!wirings)
        return pt_out_of_memory(error);
    for (int host = 0; host < placement->host_count; host++)
        wirings[host] = wiring_of(&placement->hosts[host], devices);
    for (int i = 0; i < rates->count; i++)
        for (int group = 0; group < rates->operations[i].count; group++)
            promise(&rates->operations[i], placement, wirings, &rates->operations[i].groups[group]);
    free(wirings);
    return 0;
}
