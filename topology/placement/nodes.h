/* An allocation that is imagined and not granted: by `pentad plan`, the sandbox or libpentad. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_NODES_H
#define PENTAD_TOPOLOGY_PLACEMENT_NODES_H

#include "topology/fabric/fabric.h"
#include "topology/placement/placement.h"

/* All zeros is an empty allocation without a fabric. */
struct pt_plan_nodes {
    int host_count, kind_count, kind_capacity;
    int assumed_racks;        /* how many were made up for nodes that come in racks */
    struct pt_host *hosts;    /* in the order given */
    struct pt_node *kinds;    /* one per addition, which its hosts point to */
    struct pt_fabric *fabric; /* NULL if there is none */
    char *fabric_source;
};

/* Comes before any host is added. */
int pt_plan_nodes_set_fabric(struct pt_plan_nodes *nodes, const char *source,
                             struct pt_error *error);

/*
 * Adds the hosts `who`, a count or a hostlist, each a `what` as for pt_node_read(). With `tasks` 0
 * each has one per GPU, or one if it has none. A failure adds nothing.
 */
int pt_plan_nodes_add(struct pt_plan_nodes *nodes, const char *who, const char *what, int tasks,
                      struct pt_error *error);

/* Checks the hosts as a whole, and puts them in racks. It leaves the kinds and fabric alone. */
int pt_plan_nodes_finish(struct pt_plan_nodes *nodes, struct pt_error *error);

/* The ranks of a per-node layout are its GPUs. `setting` is the caller's name for `tasks`. */
int pt_plan_nodes_check_per_node(const struct pt_plan_nodes *nodes, const char *setting,
                                 struct pt_error *error);

/* pt_place_model() on the finished `nodes`, with a note of what was assumed about them. */
int pt_plan_nodes_place(const struct pt_plan_nodes *nodes, const struct pt_spec *spec,
                        const struct pt_model_sizes *model, struct pt_placement *placement,
                        struct pt_error *error);

void pt_plan_nodes_free(struct pt_plan_nodes *nodes);

#endif
