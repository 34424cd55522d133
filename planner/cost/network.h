/* The links of a cluster, how a layout's groups lie on them, and what a transfer then costs. */
#ifndef PENTAD_PLANNER_COST_NETWORK_H
#define PENTAD_PLANNER_COST_NETWORK_H

#include "planner/cost/gpu_types.h"
#include "topology/placement/crossing.h"

struct pt_wire {
    double bandwidth; /* bytes a second in each direction, as the link is sold */
    double latency;   /* seconds for one step of a collective, software included */
};

/* The hardware, whatever the layout. A sweep may overwrite any field. */
struct pt_wiring {
    int node_gpus;
    int domain_gpus;         /* joined by NVLink or its like: 1 for none; a rack's, if it has one */
    bool racks_given;        /* the job has its nodes, so it cannot leave part of a rack idle */
    int leaf_nodes;          /* under one leaf switch; 0 if unknown, which counts as all */
    struct pt_wire domain;   /* of one GPU, to all of its domain */
    double peer_bandwidth;   /* of one GPU, to one other there */
    struct pt_wire pcie;     /* of one GPU */
    struct pt_wire nic;      /* of one node: all its NICs together */
    double oversubscription; /* of the links above the leaves; 1 for a full fat tree */
};

/* How the worst-placed group of one dimension lies. */
struct pt_reach {
    int size;
    int per_domain, per_node; /* its members in one of those */
    enum pt_link slowest;
};

enum { PT_GRID_GROUPS = PT_GRID_ETP + 1 };

struct pt_network {
    struct pt_wiring wiring;
    struct pt_reach groups[PT_GRID_GROUPS]; /* by enum pt_grid_group */
};

/* Of nodes like `node`. What it does not tell, or all if it is NULL, is the device's usual. */
struct pt_wiring pt_wiring_of(const struct pt_node *node, const struct pt_device_type *device);

/* For consecutive ranks on full nodes, in constant time. `spec` is resolved. */
struct pt_network pt_network_assume(const struct pt_wiring *wiring, const struct pt_spec *spec);

/* For the ranks as they were really placed. */
int pt_network_measure(const struct pt_wiring *wiring, const struct pt_placement *placement,
                       struct pt_network *network, struct pt_error *error);

/* The group that two dimensions span together. */
struct pt_reach pt_reach_join(const struct pt_reach *a, const struct pt_reach *b);

/* A run of `length` consecutive members of a group; and the members at one place in each run. */
struct pt_reach pt_reach_run(const struct pt_reach *group, int length);
struct pt_reach pt_reach_across(const struct pt_reach *group, int length);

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

/* A rank's `bytes` in all, to another vendor's device, through host memory and MPI. */
double pt_bridge_seconds(const struct pt_wiring *wiring, double messages, double bytes);

#endif
