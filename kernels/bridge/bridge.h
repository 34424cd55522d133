/*
 * The bridge: a backend that wraps a rank's own, for a job whose ranks have different ones.
 *
 * A group within one kind goes straight to that kind's library. Any other group uses the library
 * within each kind, and between kinds the collectives of a backend that works in host memory.
 *
 * Beyond collective.h, members may differ in type: where one has its compute type, each has its
 * own. Values are rounded only where they arrive in a narrower type.
 */
#ifndef PENTAD_KERNELS_BRIDGE_BRIDGE_H
#define PENTAD_KERNELS_BRIDGE_BRIDGE_H

#include "kernels/backend.h"

enum { PT_MAX_KINDS = 8 };

/* What the pointers name outlives the bridge. */
struct pt_bridge_options {
    const struct pt_backend *backend; /* this rank's own */
    struct pt_device *device;         /* open, and not connected */
    const struct pt_backend *host;    /* may be `backend`, but then on all ranks of the kind */
    struct pt_device_options local;
    int rank, world;
    const uint8_t *kind_of;            /* by rank */
    enum pt_dtype types[PT_MAX_KINDS]; /* each kind's compute type */
    int width; /* the most elements of each part in one chunk, a multiple of 8; 0 for the default */
};

/*
 * The result stands in for the options' backend and device, and its close() closes that device
 * too. It has no open(), and `*backend` lasts as long as `*device`.
 */
int pt_bridge_open(const struct pt_bridge_options *options, const struct pt_backend **backend,
                   struct pt_device **device, struct pt_error *error);

#endif
