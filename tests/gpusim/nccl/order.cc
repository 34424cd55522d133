#include "tests/gpusim/nccl/order.h"

#include "tests/gpusim/nccl/environment.h"

namespace gpusim
{
namespace
{

struct Operation {
    const ncclComm *comm = nullptr;
    Marker start, end;
};

/* Whether `later` cannot be reached before `earlier`, by the tasks that are still queued. */
bool follows(Marker later, Marker earlier)
{
    std::map<const Stream *, uint64_t> visited; /* so many of each stream's tasks */
    std::vector<Marker> open = {later};
    while (!open.empty()) {
        Marker marker = open.back();
        open.pop_back();
        if (marker.reached())
            continue;
        const Stream &stream = *marker.stream;
        if (&stream == earlier.stream && marker.count >= earlier.count)
            return true;
        uint64_t &next = visited.emplace(&stream, stream.finished).first->second;
        for (; next < marker.count; next++)
            for (Marker awaited : stream.queue[next - stream.finished]->after)
                open.push_back(awaited);
    }
    return earlier.reached();
}

} // namespace

Marker launch_in_order(Device &device, ncclComm &comm, Stream &stream, std::unique_ptr<Task> task)
{
    static Operation latest;
    std::unique_ptr<Task> launch = local_task("NCCL", nullptr);
    launch->after.push_back(comm.last);
    if (nccl_environment().implicit_order)
        launch->after.push_back(device.settings.blocking ? latest.end : latest.start);
    else if (latest.comm != &comm && !follows(stream.tail(), latest.end))
        refuse(ncclInvalidUsage,
               "communicators %zu and %zu may run at once, which can deadlock without "
               "NCCL_LAUNCH_ORDER_IMPLICIT=1 and NCCL 2.26",
               latest.comm->number, comm.number);
    Marker start = device.enqueue(stream, std::move(launch));
    comm.last = device.enqueue(stream, std::move(task));
    latest = {&comm, start, comm.last};
    return comm.last;
}

} // namespace gpusim
