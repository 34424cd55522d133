/* The allocation that `pentad plan` imagines, from its --nodes options. */
#ifndef PENTAD_LAUNCHER_PLAN_NODES_H
#define PENTAD_LAUNCHER_PLAN_NODES_H

#include "topology/placement/nodes.h"

struct pt_plan_request {
    const char **groups; /* each is WHO:WHAT, and becomes one kind */
    int group_count;
    const char *fabric; /* a file, or NULL */
    int tasks_per_node; /* 0 for one per GPU, or one on a node without any */
};

/* The caller frees `nodes` whatever happens. */
int pt_plan_nodes_read(const struct pt_plan_request *request, struct pt_plan_nodes *nodes,
                       struct pt_error *error);

#endif
