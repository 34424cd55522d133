/*
 * The bridge: a backend that wraps a rank's own, for a job whose ranks have different ones.
 *
 * A group whose members share a backend goes straight to its library. In any other, each backend's
 * members form a subgroup that uses that library, and subgroups talk through the host: a backend
 * that works in host memory.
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
    const struct pt_backend *host;    /* may be `backend`, but then on all ranks that have it */
    struct pt_device_options local;
    int rank, world;
    const uint8_t *kind_of;            /* by rank */
    enum pt_dtype types[PT_MAX_KINDS]; /* each backend's compute type */
    int width; /* the most elements of each part in one chunk, a multiple of 8; 0 for the default */
};

/*
 * The result stands in for the options' backend, on the same device. It has no open(), and lasts
 * until its close().
 */
int pt_bridge_open(const struct pt_bridge_options *options, const struct pt_backend **backend,
                   struct pt_device **device, struct pt_error *error);

#endif
