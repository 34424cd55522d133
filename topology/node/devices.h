/* Picks the GPUs, links, NICs and cores out of an hwloc topology. */
#ifndef PENTAD_TOPOLOGY_NODE_DEVICES_H
#define PENTAD_TOPOLOGY_NODE_DEVICES_H

#include <hwloc.h>

#include "topology/node/node.h"

/* `topology` was loaded with its I/O objects. The caller frees `node` whatever happens. */
int pt_devices_collect(hwloc_topology_t topology, struct pt_node *node, struct pt_error *error);

#endif
