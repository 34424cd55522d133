/* The paths of all of a step's nodes as text, for when only task 0 knows them. */
#ifndef PENTAD_LAUNCHER_LAUNCH_FABRIC_PATHS_H
#define PENTAD_LAUNCHER_LAUNCH_FABRIC_PATHS_H

#include "topology/fabric/fabric.h"
#include "topology/placement/host.h"

/* `nodes` is a hostlist. The caller frees the text, even after a failure. */
int pt_paths_write(const struct pt_fabric *fabric, const char *nodes, char **text,
                   struct pt_error *error);

/* Replaces the hosts' paths. That of a host that the text does not name becomes unknown. */
int pt_paths_apply(const char *text, struct pt_host *hosts, int count, struct pt_error *error);

#endif
