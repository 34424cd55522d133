/* Keeping a sandbox to itself: its network, and its cgroups. */
#ifndef PENTAD_LAUNCHER_SANDBOX_ISOLATION_H
#define PENTAD_LAUNCHER_SANDBOX_ISOLATION_H

#include <netinet/in.h>
#include <stdbool.h>

#include "common/error.h"
#include "launcher/sandbox/cluster.h"

/*
 * Moves the caller, which has one thread, into a network of its own: only loopback, and the host
 * name "localhost". Returns false, with nothing changed, where the kernel does not permit that.
 */
bool pt_network_isolate(void);

/* Slurm can bind to one address only: that of the host name. */
bool pt_host_name_is_loopback(void);

/* Finds a port that stays free for a daemon, and for nothing else, until the caller exits. */
int pt_network_reserve_port(int *port, struct pt_error *error);

bool pt_network_is_listening(int port);

/*
 * --node-addresses: each node has a network namespace, a host name and an address of its own, so a
 * program that calls the wrong node finds nobody there. Their bridge is in the sandbox's namespace.
 * The kernel removes it all with the last process.
 */

#define PT_SUBNET_INTERFACE "eth0"

enum {
    PT_SUBNET_LOGIN = -1, /* in place of a node: where slurmctld and the command run */
    /* All namespaces share one ARP table, of 1,024 entries by default, and n nodes fill n * n. */
    PT_SUBNET_MAX_NODES = 16,
};

/* Returns `text`. */
const char *pt_subnet_address(int node, char text[INET_ADDRSTRLEN]);

/* Moves the caller to the login node, in place of pt_network_isolate. */
int pt_subnet_make(const struct pt_cluster *cluster, struct pt_error *error);

/* In the process that is about to become a node's slurmd. */
int pt_subnet_enter(const struct pt_cluster *cluster, int node, struct pt_error *error);

/*
 * --cgroups: Slurm confines each task to its GPUs and CPUs, as at most sites. The sandbox makes a
 * cgroup below the one that it was started in, and one in that for each node. A node's slurmd sees
 * its own as the root, so it can change no other.
 */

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
