/*
 * The ordering of hosts, as a problem in numbers.
 *
 * Ranks are cut into units: equal runs, as long as possible while every host holds whole ones.
 * Traffic makes a graph of the units, which is the same for any order of the hosts. An order gives
 * each unit a seat, and an edge costs its weight times the prices of what lies between its seats.
 */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_ORDER_PROBLEM_H
#define PENTAD_TOPOLOGY_PLACEMENT_ORDER_PROBLEM_H

#include "topology/placement/placement.h"

/* Hosts, switches and racks are all named by their first host in Slurm's order. */
struct pt_host_site {
    int units, first_seat;
    int kind; /* hosts of one kind can change places at no cost */
    int leaf, rack;
    int depth, switches[PT_MAX_LEVELS];
};

/* A host's room for one unit. */
struct pt_seat {
    int host, leaf, rack; /* a host outside any rack counts as one itself */
    int rails;            /* a hash of the GPU positions */
};

struct pt_edge {
    int to;
    int weight;
    int aligned; /* the part between ranks at the same offset in their units */
};

struct pt_problem {
    const struct pt_placement *placement;
    const struct pt_flows *flows;
    int host_count, kind_count;
    int unit_size, unit_count;
    bool equal_hosts;           /* all have as many tasks */
    struct pt_host_site *sites; /* [host_count] */
    struct pt_seat *seats;      /* [unit_count] */
    int *by_switch;        /* [host_count] neighbours together, and otherwise in Slurm's order */
    int *by_switch_name;   /* [host_count] sorted by the names on their paths */
    int *first_edge;       /* [unit_count + 1] */
    struct pt_edge *edges; /* each is listed from both ends */
};

/* Fills in all but the graph. Free the problem even if this fails. */
int pt_problem_describe(const struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_problem *problem, struct pt_error *error);

int pt_problem_connect(struct pt_problem *problem, struct pt_error *error);

void pt_problem_free(struct pt_problem *problem);

/* Sorts host indices. `compare` gets two of them; ties keep Slurm's order. */
typedef int pt_host_comparison(const struct pt_problem *problem, int a, int b);
void pt_sort_hosts(const struct pt_problem *problem, int *hosts, pt_host_comparison *compare);

#endif
