#include "tests/gpusim/nccl/connections.h"

#include <utility>

#include "tests/gpusim/machine/pages.h"
#include "tests/gpusim/nccl/environment.h"

namespace gpusim
{
namespace
{

constexpr size_t granule = size_t{2} << 20; /* memory that another process maps comes in these */
constexpr size_t flag_bytes = 4096, ll_bytes = size_t{512} << 10, ll128_bytes = size_t{4800} << 10;

size_t held; /* by all communicators */

/* On one channel. The receiver has a buffer for each of the three protocols. */
size_t end_bytes(Kind kind)
{
    size_t buffers = ll_bytes + ll128_bytes + nccl_environment().buffer_bytes;
    return round_up(flag_bytes + (kind == Kind::receive ? buffers : 0), granule);
}

void take(Device &device, ncclComm &comm, size_t bytes)
{
    if (held + bytes > device.memory.free_bytes())
        refuse(ncclUnhandledCudaError, "out of memory: a connection on %d channels needs %zu MiB",
               comm.channels, bytes >> 20);
    held += bytes;
    comm.bytes += bytes;
    device.trace.connected(comm.number, bytes);
}

} // namespace

bool connect_peer(Device &device, ncclComm &comm, Kind kind, int peer)
{
    if (peer == comm.rank || !comm.connections.emplace(kind, peer).second)
        return false;
    take(device, comm, comm.channels * end_bytes(kind));
    return true;
}

/* A ring and a tree: between them, both ways to each of two neighbours. */
bool connect_collectives(Device &device, ncclComm &comm)
{
    if (std::exchange(comm.has_rings, true))
        return false;
    size_t neighbours = std::min(comm.size - 1, 2);
    take(device, comm,
         neighbours * comm.channels * (end_bytes(Kind::send) + end_bytes(Kind::receive)));
    return true;
}

void close_connections(ncclComm &comm)
{
    held -= std::exchange(comm.bytes, 0);
}

} // namespace gpusim
