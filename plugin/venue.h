/* srun as the host of its tasks' meeting. */
#ifndef PENTAD_PLUGIN_VENUE_H
#define PENTAD_PLUGIN_VENUE_H

#include "common/rendezvous/server.h"
#include "topology/site.h"

/*
 * Listens as srun itself does, so whatever lets the tasks' output through lets this through too.
 * Call it before srun copies its environment for the tasks.
 */
int pt_venue_open(const struct pt_site *site, struct pt_server **server, struct pt_error *error);

/* Whether steps are to meet at srun even if they have PMIx. */
bool pt_site_wants_tcp(const struct pt_site *site);

#endif
