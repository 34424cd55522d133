/* The supervisor's own steps, which look at the nodes. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_PROBE_H
#define PENTAD_LAUNCHER_SUPERVISE_PROBE_H

#include "launcher/supervise/allocation.h"
#include "launcher/supervise/command.h"
#include "topology/placement/host.h"

/*
 * After a failure: waits until the tasks of `step`, which may be "", have left the usable nodes.
 * A node that does not answer is lost. A suspect that does is blamed, as is one that keeps its
 * tasks. A signal cuts it short.
 */
int pt_probe_nodes(struct pt_allocation *allocation, const char *step, struct pt_error *error);

/* The nodes as a launch sees them, in the allocation's order. Starts zeroed. */
struct pt_surveyed_nodes {
    int count;
    struct pt_host *hosts; /* with no `node` where one was not heard of */
    struct pt_node *hardware;
};

/* Of the usable nodes. Free the result even if this fails. */
int pt_survey_nodes(struct pt_allocation *allocation, const struct pt_srun_command *command,
                    struct pt_surveyed_nodes *survey, struct pt_error *error);
void pt_surveyed_nodes_free(struct pt_surveyed_nodes *survey);

#endif
