/* What the two halves of the reader of hwloc's XML share. */
#ifndef PENTAD_TOPOLOGY_NODE_HWLOC_H
#define PENTAD_TOPOLOGY_NODE_HWLOC_H

#include "topology/node/xml.h"

enum { PT_HWLOC_MAX_ENDS = 1024, PT_HWLOC_NVSWITCH = -1 };

/* The objects at which a link may end: GPUs, their OS devices, and NVSwitches. */
struct pt_hwloc_ends {
    int count;
    struct {
        const char *id; /* its gp_index */
        int gpu;        /* or PT_HWLOC_NVSWITCH */
    } objects[PT_HWLOC_MAX_ENDS];
};

/* Fills in the draft's links, from the bandwidth matrices under `root`. */
int pt_hwloc_read_links(const xmlNode *root, const struct pt_hwloc_ends *ends,
                        struct pt_draft *draft, struct pt_error *error);

#endif
