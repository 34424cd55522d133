/*
 * Seeded random jobs on fragmented allocations, and an oracle for their placements. The oracle
 * works rank by rank from the model in docs/placement.md, and shares no code with the search.
 */
#ifndef PENTAD_TESTS_TOPOLOGY_PLACEMENT_CASES_H
#define PENTAD_TESTS_TOPOLOGY_PLACEMENT_CASES_H

#include "topology/placement/placement.h"

enum case_nodes {
    WHOLE_NODES,
    PARTIAL_NODES, /* a third of them have fewer GPUs */
    RACK_NODES,    /* of four GPUs, in NVLink racks */
};

struct case_shape {
    enum case_nodes nodes;
    int fewest, most;   /* hosts */
    int leaf;           /* a leaf switch, or a rack, has up to this many */
    const char *layout; /* NULL for a random one; partial nodes are cut to fit its world= */
};

struct test_case {
    struct pt_spec spec; /* resolved */
    int count;
    struct pt_host *hosts; /* in name order */
    struct case_spot {
        int spine, leaf, rack; /* no rack is -1 */
    } * spots;
    struct pt_gpu gpus[8];
    struct pt_node node;
};

/* These end the program if memory runs out or a placement fails. */
void case_draw(uint64_t *seed, const struct case_shape *shape, struct test_case *job);
void case_free(struct test_case *job);

/* Sums over cases. */
struct totals {
    int cases;
    int above_a_baseline;                 /* in cross-switch traffic */
    double gain_on_names, gain_on_leaves; /* the parts of their cross-switch traffic saved */
    /* Of those that were enumerated; for cross-switch traffic, and for the whole cost among
     * the orders whose cross-switch traffic is above no baseline and within 2% of the least. */
    struct {
        int optimal;
        double worst; /* the greatest excess, as a part of the optimum */
    } switches, total;
};

/* With `most_orders` above 0, takes only cases with at most that many, and enumerates them. */
struct totals run_cases(uint64_t seed, const struct case_shape *shape, int cases,
                        int64_t most_orders);

#endif
