#include "planner/cost/transfer.h"

#include <math.h>

#include "common/arithmetic.h"

/* Ring bus bandwidth over the link's: 235 of 300 GB/s on A100, 368 of 450, and 682 of 900. */
#define LINK_EFFICIENCY 0.78
/* What headers and flow control leave of a NIC's rate. An assumption. */
#define NIC_EFFICIENCY 0.9
/* Even in a full fat tree, some flows are routed over the same uplink. An assumption. */
#define SPINE_EFFICIENCY 0.8
/* To start a collective, from NCCL's tuning tables. */
#define START_SECONDS 10e-6
/*
 * A ring reaches its full rate only once its channels are full. The most that this costs, from
 * nccl-tests' all-reduces of 8 to 128 MiB on 2, 4 and 8 A100s.
 */
#define RAMP_SECONDS 40e-6
/* What MPI moves for one rank between host buffers, and the cost of a message. Assumptions. */
#define BRIDGE_RATE 10e9
#define BRIDGE_SECONDS 50e-6

struct pt_reach pt_reach_join(const struct pt_reach *a, const struct pt_reach *b)
{
    return (struct pt_reach){a->size * b->size, a->per_domain * b->per_domain,
                             a->per_node * b->per_node, pt_max(a->slowest, b->slowest)};
}

/* The members that reach each other without a NIC. */
static int per_island(const struct pt_reach *reach)
{
    return (int)pt_max(reach->per_node, reach->per_domain);
}

/* In a mesh, a small group has only the wires between its own members. */
static double domain_rate(const struct pt_wiring *wiring, int peers)
{
    return LINK_EFFICIENCY * fmin(wiring->domain.bandwidth, wiring->peer_bandwidth * peers);
}

static double pcie_rate(const struct pt_wiring *wiring)
{
    return LINK_EFFICIENCY * wiring->pcie.bandwidth;
}

/* One GPU's share: the node's other GPUs are in groups of their own, which send at the same time.
 */
static double nic_rate(const struct pt_wiring *wiring, const struct pt_reach *reach)
{
    bool above_leaves = reach->slowest == PT_LINK_SPINE || reach->slowest == PT_LINK_CORE;
    return NIC_EFFICIENCY * wiring->nic.bandwidth / wiring->node_gpus /
           (above_leaves ? wiring->oversubscription / SPINE_EFFICIENCY : 1);
}

/* Each level of switches above the leaves adds two hops to the two of a leaf. */
static double nic_latency(const struct pt_wiring *wiring, const struct pt_reach *reach)
{
    const double switch_seconds = 0.3e-6;
    int levels = reach->slowest == PT_LINK_CORE ? 2 : reach->slowest == PT_LINK_SPINE;
    return wiring->nic.latency + 2 * levels * switch_seconds;
}

double pt_ring_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach, double bytes)
{
    if (reach->size == 1)
        return 0;
    double size = reach->size, domains = size / reach->per_domain;
    double islands = size / per_island(reach), rate = INFINITY;
    if (reach->per_domain > 1)
        rate = domain_rate(wiring, reach->per_domain - 1);
    if (domains > islands)
        rate = fmin(rate, pcie_rate(wiring));
    /* There is a ring through each member's NIC. */
    if (islands > 1)
        rate = fmin(rate, nic_rate(wiring, reach) * per_island(reach));
    double latency = (size - domains) * wiring->domain.latency +
                     (domains - islands) * wiring->pcie.latency +
                     (islands - 1) * nic_latency(wiring, reach);
    double sending = bytes * (size - 1) / size / rate;
    return START_SECONDS + latency + sending + RAMP_SECONDS * sending / (RAMP_SECONDS + sending);
}

double pt_shift_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach, double bytes)
{
    if (reach->size == 1)
        return 0;
    if (per_island(reach) < reach->size)
        return START_SECONDS + nic_latency(wiring, reach) + bytes / nic_rate(wiring, reach);
    if (reach->per_domain < reach->size)
        return START_SECONDS + wiring->pcie.latency + bytes / pcie_rate(wiring);
    return START_SECONDS + wiring->domain.latency + bytes / domain_rate(wiring, 1);
}

double pt_exchange_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach,
                           double bytes, int copies)
{
    if (reach->size == 1)
        return 0;
    int island = per_island(reach);
    double near = (double)island / reach->size, seconds = 0, latency = wiring->domain.latency;
    /* A rank gets a token once. What a NIC brings for a neighbour goes on over the node's links. */
    double each = bytes / copies * (1 - pow(1 - 1.0 / reach->size, copies));
    if (copies > 1)
        each /= near;
    if (reach->per_domain > 1)
        seconds = each * (reach->per_domain - 1) / domain_rate(wiring, reach->per_domain - 1);
    seconds = fmax(seconds, each * (island - reach->per_domain) / pcie_rate(wiring));
    if (island < reach->size) {
        double wanted = 1 - pow(1 - near, copies); /* the chance that a node wants a token */
        seconds = fmax(seconds, bytes / copies * wanted * (1 / near - 1) / nic_rate(wiring, reach));
        latency = nic_latency(wiring, reach);
    }
    return START_SECONDS + latency + seconds;
}

/* Chunks go down to the host, across and up again all at once, so the slowest leg sets the pace. */
double pt_bridge_seconds(const struct pt_wiring *wiring, double messages, double bytes)
{
    double wire = nic_rate(wiring, &(struct pt_reach){.slowest = PT_LINK_NETWORK});
    return messages * (BRIDGE_SECONDS + wiring->nic.latency) +
           bytes / fmin(BRIDGE_RATE, fmin(pcie_rate(wiring), wire));
}
