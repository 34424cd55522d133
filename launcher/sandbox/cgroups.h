/*
 * --cgroups: Slurm confines each task to its GPUs and CPUs, as at most sites. The sandbox makes a
 * cgroup below the one that it was started in, and one in that for each node. A node's slurmd sees
 * its own as the root, so it can change no other.
 */
#ifndef PENTAD_LAUNCHER_SANDBOX_CGROUPS_H
#define PENTAD_LAUNCHER_SANDBOX_CGROUPS_H

#include "launcher/sandbox/cluster.h"

enum { PT_CGROUP_CONTROLLERS = 3 };

/* Start from all zeros. */
struct pt_cgroups {
    char paths[PT_CGROUP_CONTROLLERS][PATH_MAX]; /* the sandbox's own; "" until it exists */
};

/* Names them after the cluster's directory. Even after a failure, call pt_cgroups_remove. */
int pt_cgroups_make(struct pt_cgroups *cgroups, const struct pt_cluster *cluster,
                    struct pt_error *error);

/* In the process that is about to become a node's slurmd. Also gives it the GPUs' device files. */
int pt_cgroups_enter(const struct pt_cgroups *cgroups, const struct pt_cluster *cluster, int node,
                     struct pt_error *error);

/* A suspended job is frozen, and does not end on SIGKILL until it is thawed. */
void pt_cgroups_thaw(const struct pt_cgroups *cgroups);

/* Once their processes have gone. */
void pt_cgroups_remove(const struct pt_cgroups *cgroups);

#endif
