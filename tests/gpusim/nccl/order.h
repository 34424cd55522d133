/* NCCL: the order among a process's operations. */
#ifndef PENTAD_TESTS_GPUSIM_NCCL_ORDER_H
#define PENTAD_TESTS_GPUSIM_NCCL_ORDER_H

#include "tests/gpusim/nccl/communicator.h"

namespace gpusim
{

/*
 * Queues an operation, and returns its end. A communicator runs its own in order, whatever their
 * streams. With the implicit launch order, an operation starts after the one before it has started,
 * and on even seeds after it has ended, as before CUDA 12.3. Without it, NCCL promises nothing of
 * two communicators that the caller has not ordered, so that is refused.
 */
Marker launch_in_order(Device &device, ncclComm &comm, Stream &stream, std::unique_ptr<Task> task);

} // namespace gpusim

#endif
