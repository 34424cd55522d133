/* Finds the nodes of a step whose hardware is not as it should be. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_ODD_NODES_H
#define PENTAD_TOPOLOGY_PLACEMENT_ODD_NODES_H

#include "topology/placement/host.h"
#include "topology/placement/warnings.h"

/*
 * Warns of a fabric NIC that is missing, dead, slow or named otherwise on some hosts than on others
 * with the same GPUs, and of GPUs that are partitioned. NICs are matched by PCI position. A port
 * that is down everywhere is one that nobody cabled. Takes time in proportion to `count`.
 */
void pt_warn_of_odd_nodes(const struct pt_host *hosts, int count, struct pt_warnings *warnings);

#endif
