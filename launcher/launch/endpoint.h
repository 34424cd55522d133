/* MASTER_ADDR and MASTER_PORT, should rank 0 be on this node. */
#ifndef PENTAD_LAUNCHER_LAUNCH_ENDPOINT_H
#define PENTAD_LAUNCHER_LAUNCH_ENDPOINT_H

#include <netinet/in.h>
#include <stdbool.h>

#include "common/ports.h"

struct pt_endpoint {
    char address[INET6_ADDRSTRLEN];
    char port[8];
};

/*
 * The address is that of `interface`, unless that is NULL. Then it is loopback for a step on one
 * node, and otherwise the host name's, or failing that the first interface's, but never loopback.
 */
int pt_endpoint_address(const char *interface, bool one_node, char address[INET6_ADDRSTRLEN],
                        struct pt_error *error);

/* That, and a free port among `ports`, or among the default ones if that is all zeros. */
int pt_endpoint_choose(const char *interface, bool one_node, struct pt_ports ports,
                       struct pt_endpoint *endpoint, struct pt_error *error);

#endif
