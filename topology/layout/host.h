/* What placement must know of one node of a step, and the form in which nodes exchange that. */
#ifndef PENTAD_TOPOLOGY_LAYOUT_HOST_H
#define PENTAD_TOPOLOGY_LAYOUT_HOST_H

#include "topology/fabric/hostlist.h"
#include "topology/fabric/path.h"
#include "topology/node/node.h"

struct pt_host {
    char name[PT_HOST_NAME_SIZE];
    const struct pt_node *node; /* borrowed; hosts may share one */
    struct pt_path path;
    int tasks;     /* at least 1 */
    uint64_t gpus; /* those of the node's that the step may use; none for a step on CPUs */
};

/* Holds the record of any host. That of a DGX H100 takes about 1.5 KB. */
enum { PT_HOST_RECORD_SIZE = 48 * 1024 };

/* Writes the host, its node included, the same on any architecture. Returns the length. */
size_t pt_host_encode(const struct pt_host *host, unsigned char record[PT_HOST_RECORD_SIZE]);

/*
 * The inverse, which trusts nothing in `record`. Fills `node` and points `host` to it. The caller
 * frees `node`, unless this fails.
 */
int pt_host_decode(const void *record, size_t length, struct pt_host *host, struct pt_node *node,
                   struct pt_error *error);

#endif
