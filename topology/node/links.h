/* From the links that a source reports to link domains. */
#ifndef PENTAD_TOPOLOGY_NODE_LINKS_H
#define PENTAD_TOPOLOGY_NODE_LINKS_H

#include "topology/node/node.h"

/* Sets of GPUs. All zeros means that the source has no link data. */
struct pt_links {
    uint64_t known;              /* those whose links it lists, even if there are none */
    uint64_t switched;           /* those with a link to any NVSwitch */
    uint64_t peers[PT_MAX_GPUS]; /* those that each has a link to; one direction is enough */
};

/*
 * Sets every GPU's domain and peers. All of a node's NVSwitches count as one fabric, since no
 * source lists the links between the switches of two boards.
 */
void pt_links_apply(const struct pt_links *links, struct pt_node *node);

#endif
