/* The configuration of a sandbox's munge, Slurm and plugin. */
#ifndef PENTAD_LAUNCHER_SANDBOX_CONFIG_H
#define PENTAD_LAUNCHER_SANDBOX_CONFIG_H

#include "launcher/sandbox/cluster.h"

/* Fills the cluster's directory. Its ports have been chosen, and its Slurm identified. */
int pt_sandbox_write_files(const struct pt_cluster *cluster, struct pt_error *error);

#endif
