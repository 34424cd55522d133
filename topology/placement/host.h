/* What placement must know of one node of a step, and the form in which nodes exchange that. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_HOST_H
#define PENTAD_TOPOLOGY_PLACEMENT_HOST_H

#include "topology/fabric/hostlist.h"
#include "topology/fabric/path.h"
#include "topology/node/node.h"

struct pt_host {
    char name[PT_HOST_NAME_SIZE];
    const struct pt_node *node; /* borrowed; hosts may share one */
    struct pt_path path;
    int tasks;     /* at least 1 */
    uint64_t gpus; /* those of the node's that the step may use; none for a step on CPUs */
    /* On a job's first host, if no path can be known: "cause; fix". Else NULL. Not encoded. */
    const char *why_no_path;
};

/* The host's clique; or, lacking one, its block if it is of a kind that comes in racks; or "". */
const char *pt_rack_name(const struct pt_host *host);

/* These hold any record. A DGX H100's hardware takes about 1.2 KB, and a host some 40 bytes. */
enum { PT_HARDWARE_RECORD_SIZE = 48 * 1024, PT_HOST_RECORD_SIZE = 2048 };

/*
 * Writes what like nodes have in common, the same on any architecture: all but the clique, and the
 * UUIDs, which no other node needs. Returns the length.
 */
size_t pt_hardware_encode(const struct pt_node *node,
                          unsigned char record[PT_HARDWARE_RECORD_SIZE]);

/* Likewise the host, with its node's clique. */
size_t pt_host_encode(const struct pt_host *host, unsigned char record[PT_HOST_RECORD_SIZE]);

/* The inverses trust nothing in `record`. The caller frees `node`, unless this fails. */
int pt_hardware_decode(const void *record, size_t length, struct pt_node *node,
                       struct pt_error *error);

/* `node` has the host's hardware already. Gives it the clique, and points `host` to it. */
int pt_host_decode(const void *record, size_t length, struct pt_host *host, struct pt_node *node,
                   struct pt_error *error);

#endif
