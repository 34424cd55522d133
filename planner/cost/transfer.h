/* How long transfers take among a group's members. Private to the cost model. */
#ifndef PENTAD_PLANNER_COST_TRANSFER_H
#define PENTAD_PLANNER_COST_TRANSFER_H

#include "planner/cost/network.h"

/* The group that two dimensions span together. */
struct pt_reach pt_reach_join(const struct pt_reach *a, const struct pt_reach *b);

/* An all-gather or a reduce-scatter, where `bytes` is the whole. An all-reduce is two. */
double pt_ring_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach, double bytes);

/* Each member sends `bytes` to the next, all at once. */
double pt_shift_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach, double bytes);

/*
 * Each member sends `bytes`, spread evenly over all members. They are `copies` of each token; with
 * more than 1, a token crosses the network only once for each node that wants it.
 */
double pt_exchange_seconds(const struct pt_wiring *wiring, const struct pt_reach *reach,
                           double bytes, int copies);

/* A rank's `bytes` in all, to another maker's device, through host memory and MPI. */
double pt_bridge_seconds(const struct pt_wiring *wiring, double messages, double bytes);

#endif
