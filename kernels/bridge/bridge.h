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

#include "kernels/bridge/options.h"

/*
 * The result stands in for the options' backend, on the same device. It has no open(), and lasts
 * until its close().
 */
int pt_bridge_open(const struct pt_bridge_options *options, const struct pt_backend **backend,
                   struct pt_device **device, struct pt_error *error);

#endif
