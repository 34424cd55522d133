/* Keeping a sandbox's sockets to itself. */
#ifndef PENTAD_LAUNCHER_SANDBOX_NETWORK_H
#define PENTAD_LAUNCHER_SANDBOX_NETWORK_H

#include <stdbool.h>

#include "common/error.h"

/*
 * Moves the caller, which has one thread, into a network of its own: only loopback, and the host
 * name "localhost". Returns false, with nothing changed, where the kernel does not permit that.
 */
bool pt_network_isolate(void);

/* The first step of that: empty network and UTS namespaces. Sets errno on failure. */
bool pt_network_unshare(void);

/* Slurm can bind to one address only: that of the host name. */
bool pt_host_name_is_loopback(void);

/* Finds a port that stays free for a daemon, and for nothing else, until the caller exits. */
int pt_network_reserve_port(int *port, struct pt_error *error);

bool pt_network_is_listening(int port);

#endif
