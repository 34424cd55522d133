/* The collectives of a group whose members have different backends. */
#ifndef PENTAD_KERNELS_BRIDGE_MIXED_H
#define PENTAD_KERNELS_BRIDGE_MIXED_H

#include "kernels/bridge/crossing.h"

int64_t pt_bridge_scratch_bytes(const struct pt_bridge_options *options);
bool pt_bridge_reserve_sweeps(struct pt_bridge_group *group);
struct pt_event pt_bridge_sweep(struct pt_bridge_group *group, enum pt_stream stream,
                                struct pt_bridge_sweep sweep);
struct pt_event pt_bridge_all_reduce(struct pt_bridge_group *group, enum pt_stream stream,
                                     struct pt_tensor x);
struct pt_event pt_bridge_exchange(struct pt_bridge_group *group, enum pt_stream stream,
                                   const struct pt_message *messages, int count);

#endif
