/*
 * --node-addresses: each node has a network namespace, a host name and an address of its own, so a
 * program that calls the wrong node finds nobody there. Their bridge is in the sandbox's namespace.
 * The kernel removes it all with the last process.
 */
#ifndef PENTAD_LAUNCHER_SANDBOX_SUBNET_H
#define PENTAD_LAUNCHER_SANDBOX_SUBNET_H

#include <netinet/in.h>

#include "launcher/sandbox/cluster.h"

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
