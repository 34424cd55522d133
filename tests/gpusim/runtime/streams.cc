/* The CUDA runtime: streams and events. */
#include <set>

#include "tests/gpusim/runtime/call.h"

using namespace gpusim;

/* A wait takes the latest record at the time of its call. With none, it is over at once. */
struct CUevent_st {
    Marker marker;
};

static std::set<cudaEvent_t> &live_events()
{
    static auto *const events = new std::set<cudaEvent_t>;
    return *events;
}

static Marker &marker_of(cudaEvent_t event)
{
    if (live_events().count(event) == 0)
        refuse(cudaErrorInvalidResourceHandle, "the event was destroyed or never created");
    return event->marker;
}

static void require_flags(unsigned flags, unsigned known)
{
    if ((flags & ~known) != 0)
        refuse(cudaErrorInvalidValue, "the flags %#x are invalid or not simulated", flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    return runtime_call(__func__, [&](Device &) {
        if (leastPriority)
            *leastPriority = 0;
        if (greatestPriority)
            *greatestPriority = -5;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    return runtime_call(__func__, [&](Device &device) {
        require_flags(flags, cudaStreamNonBlocking);
        result(pStream) = device.create_stream(flags != cudaStreamNonBlocking);
        return cudaSuccess;
    });
}

/* A priority is a hint that promises no order, and one out of range is clamped. */
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int /*priority*/)
{
    return cudaStreamCreateWithFlags(pStream, flags);
}

/* Work that is queued still runs. */
cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return runtime_call(__func__, [&](Device &device) {
        if (!stream)
            refuse(cudaErrorInvalidResourceHandle, "the default stream cannot be destroyed");
        stream_of(device, stream).destroyed = true;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return runtime_call(
        __func__, [&](Device &device) { return device.wait({stream_of(device, stream).tail()}); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return runtime_call(
        __func__, [&](Device &device) { return device.poll(stream_of(device, stream).tail()); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return runtime_call(__func__, [&](Device &device) {
        require_flags(flags, 0);
        std::unique_ptr<Task> task = local_task("cudaStreamWaitEvent", nullptr);
        task->after.push_back(marker_of(event));
        device.enqueue(stream_of(device, stream), std::move(task));
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return runtime_call(__func__, [&](Device &) {
        require_flags(flags, cudaEventBlockingSync | cudaEventDisableTiming);
        cudaEvent_t &created = result(event);
        created = new CUevent_st;
        live_events().insert(created);
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return runtime_call(__func__, [&](Device &) {
        marker_of(event);
        live_events().erase(event);
        delete event;
        return cudaSuccess;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return runtime_call(__func__, [&](Device &device) {
        Marker &marker = marker_of(event);
        marker = device.enqueue(stream_of(device, stream), local_task("cudaEventRecord", nullptr));
        return cudaSuccess;
    });
}
