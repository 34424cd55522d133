/*
 * From Slurm 25.05 a partition can name one of topology.yaml's topologies, by which Slurm then
 * picks and orders a job's nodes. SLURM_TOPOLOGY_ADDR still speaks of the cluster's default.
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_JOB_TOPOLOGY_H
#define PENTAD_LAUNCHER_LAUNCH_JOB_TOPOLOGY_H

#include "launcher/launch/request.h"

/* Starts zeroed, which leaves each node the path that it has found for itself. */
struct pt_job_topology {
    char *paths;             /* pt_paths_write's, for the caller to free */
    struct pt_error unknown; /* or why there are none */
};

/* Whether the step's fabric depends on its partition. */
bool pt_job_topology_matters(const struct pt_request *request);

/* If so, on task 0, so that slurmctld is asked once a step. Fails only for a fault in `fabric`. */
int pt_job_topology_learn(const struct pt_request *request, struct pt_job_topology *topology,
                          struct pt_error *error);

#endif
