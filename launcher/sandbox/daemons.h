/* A sandbox's munged, slurmctld and slurmds. */
#ifndef PENTAD_LAUNCHER_SANDBOX_DAEMONS_H
#define PENTAD_LAUNCHER_SANDBOX_DAEMONS_H

#include "launcher/sandbox/cluster.h"
#include "launcher/sandbox/keeper.h"

/*
 * Starts them, with SLURM_CONF already set, and returns once every node takes jobs. Fails with an
 * empty message if the keeper is told to stop meanwhile.
 */
int pt_daemons_start(struct pt_keeper *keeper, const struct pt_cluster *cluster,
                     const struct pt_cgroups *cgroups, struct pt_error *error);

#endif
