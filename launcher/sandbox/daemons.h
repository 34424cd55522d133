/* A sandbox's munged, slurmctld and slurmds: their configuration, and their start. */
#ifndef PENTAD_LAUNCHER_SANDBOX_DAEMONS_H
#define PENTAD_LAUNCHER_SANDBOX_DAEMONS_H

#include "launcher/sandbox/cluster.h"
#include "launcher/sandbox/keeper.h"

/* The configuration of a sandbox's munge, Slurm and plugin. */

/* Fills the cluster's directory. Its ports have been chosen, and its Slurm identified. */
int pt_sandbox_write_files(const struct pt_cluster *cluster, struct pt_error *error);

/*
 * Fills in `cluster->slurm`, with SLURM_CONF set but not yet written. Refuses a mixture of
 * releases, and warns on stderr if the plugin is for another. Fails with an empty message if the
 * keeper is told to stop.
 */
int pt_slurm_identify(struct pt_keeper *keeper, struct pt_cluster *cluster, struct pt_error *error);

/*
 * Starts the daemons, with SLURM_CONF already set, and returns once every node takes jobs. Fails
 * with an empty message if the keeper is told to stop meanwhile.
 */
int pt_daemons_start(struct pt_keeper *keeper, const struct pt_cluster *cluster,
                     const struct pt_cgroups *cgroups, struct pt_error *error);

#endif
