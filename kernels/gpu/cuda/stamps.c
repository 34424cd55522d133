/* Stamps: timing events on the compute stream. */
#include <stdlib.h>

#include "kernels/gpu/cuda/device.h"

struct pt_cuda_stamps {
    int ordinal; /* of the GPU */
    int count;
    cudaEvent_t events[];
};

int pt_cuda_stamps_open(struct pt_device *device, int count, struct pt_error *error)
{
    struct pt_cuda_stamps *stamps = calloc(1, sizeof *stamps + count * sizeof(cudaEvent_t));
    if (!stamps)
        return pt_out_of_memory(error);
    device->stamps = stamps;
    cudaError_t status = cudaGetDevice(&stamps->ordinal);
    while (!status && stamps->count < count) {
        status = cudaEventCreateWithFlags(&stamps->events[stamps->count], cudaEventDefault);
        stamps->count += !status;
    }
    pt_cuda_check(device, status, "creating timing events");
    return pt_cuda_report(device, error);
}

void pt_cuda_stamps_close(struct pt_device *device)
{
    for (int i = 0; device->stamps && i < device->stamps->count; i++)
        cudaEventDestroy(device->stamps->events[i]);
    free(device->stamps);
}

void pt_cuda_stamp(struct pt_device *device, int number)
{
    if (!pt_cuda_failed(device))
        pt_cuda_check(device, cudaEventRecord(device->stamps->events[number], device->stream),
                      "recording a timing event");
}

/* It leaves device->failure to the thread that owns it, whose next call meets the same error. */
bool pt_cuda_stamp_reached(struct pt_device *device, int number)
{
    /* A thread that has chosen no GPU would make a context on the first, which is another's. */
    static _Thread_local bool has_gpu;
    if (!has_gpu)
        has_gpu = cudaSetDevice(device->stamps->ordinal) == cudaSuccess;
    cudaError_t status = cudaEventQuery(device->stamps->events[number]);
    if (status == cudaErrorNotReady)
        cudaGetLastError(); /* so that the next launch cannot take it for its own */
    return status == cudaSuccess;
}

double pt_cuda_stamp_seconds(struct pt_device *device, int from, int to)
{
    float milliseconds = 0;
    cudaEvent_t *events = device->stamps->events;
    if (!pt_cuda_failed(device))
        pt_cuda_check(device, cudaEventElapsedTime(&milliseconds, events[from], events[to]),
                      "reading a timing event");
    return milliseconds * 1e-3;
}
