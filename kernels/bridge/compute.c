/* The bridge computes nothing itself: each operation goes to the own backend. */
#include "kernels/bridge/state.h"

#define OWN(device_) (pt_bridge_of(device_)->own)

#define FORWARD(name, tag, ...)                                                                    \
    static void forward_##name(struct pt_device *device, const struct pt_##tag *op)                \
    {                                                                                              \
        OWN(device).backend->compute->name(OWN(device).device, op);                                \
    }
#define FORWARD_PLAIN(name, type, second, ...)                                                     \
    static void forward_##name(struct pt_device *device, struct pt_tensor out, type second)        \
    {                                                                                              \
        OWN(device).backend->compute->name(OWN(device).device, out, second);                       \
    }
PT_OPERATIONS(FORWARD, FORWARD_PLAIN)

#define ENTRY(name, ...) forward_##name,
const struct pt_compute_api pt_bridge_compute_api = {PT_OPERATIONS(ENTRY, ENTRY)};
