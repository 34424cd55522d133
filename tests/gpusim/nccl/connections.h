/*
 * NCCL: the device memory of connections, as between H100s on one NVSwitch. It is counted and never
 * mapped. A connection fails unless it fits beside the others and all that is allocated.
 */
#ifndef PENTAD_TESTS_GPUSIM_NCCL_CONNECTIONS_H
#define PENTAD_TESTS_GPUSIM_NCCL_CONNECTIONS_H

#include "tests/gpusim/nccl/communicator.h"

namespace gpusim
{

constexpr int default_channels = 32;

/* Both return false if there was nothing to connect. `kind` is a send or a receive. */
bool connect_peer(Device &device, ncclComm &comm, Kind kind, int peer);
bool connect_collectives(Device &device, ncclComm &comm);

void close_connections(ncclComm &comm);

} // namespace gpusim

#endif
