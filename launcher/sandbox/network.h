/* Keeping a sandbox's sockets to itself. */
#ifndef PENTAD_LAUNCHER_SANDBOX_NETWORK_H
#define PENTAD_LAUNCHER_SANDBOX_NETWORK_H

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

#endif
