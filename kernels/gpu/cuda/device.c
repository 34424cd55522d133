/* Choosing and opening a GPU, its memory, and the failure that sticks to it. */
#include "kernels/gpu/cuda/device.h"

#include <nvtx3/nvToolsExt.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"

void pt_cuda_fail(struct pt_device *device, const char *format, ...)
{
    if (pt_cuda_failed(device))
        return;
    char message[sizeof device->failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pt_error_set(&device->failure, PT_FAILED, "%s", message);
}

bool pt_cuda_check(struct pt_device *device, cudaError_t status, const char *what)
{
    if (pt_cuda_failed(device))
        return false;
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion)
        pt_error_set(&device->failure, PT_BAD_INPUT,
                     "this build has no kernels for the %s; configure it --with-cuda-arch=%d",
                     device->name, device->architecture);
    else if (status != cudaSuccess)
        pt_cuda_fail(device, "%s failed on the %s: %s", what, device->name,
                     cudaGetErrorString(status));
    return !pt_cuda_failed(device);
}

int pt_cuda_report(const struct pt_device *device, struct pt_error *error)
{
    if (!pt_cuda_failed(device))
        return 0;
    *error = device->failure;
    return -1;
}

/*
 * Polls, because a broken link leaves NCCL's kernel running, and a blocking call with it. It does
 * not abort: that waits for the node's other ranks, who may hear of the failure only from us.
 */
void pt_cuda_finish(struct pt_device *device, cudaStream_t stream)
{
    cudaError_t status = cudaErrorNotReady;
    while (status == cudaErrorNotReady && !pt_cuda_failed(device)) {
        status = cudaStreamQuery(stream);
        pt_cuda_network_poll(device);
        if (status == cudaErrorNotReady) {
            cudaGetLastError(); /* so that the next launch cannot take it for its own */
            sched_yield();      /* NCCL's proxy threads may be sharing this core */
        }
    }
    pt_cuda_check(device, status, "queued work");
}

static int explain_no_gpu(cudaError_t status, struct pt_error *error)
{
    int driver = 0;
    if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess || !driver)
        return pt_refuse(error, "the cuda backend found no NVIDIA driver on this machine; "
                                "run on a GPU node, or use --backend cpu");
    if (status == cudaErrorInsufficientDriver)
        return pt_refuse(error,
                         "the NVIDIA driver supports CUDA %d.%d, and this build needs %d; "
                         "update the driver, or build with an older toolkit",
                         driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (status == cudaSuccess || status == cudaErrorNoDevice)
        return pt_refuse(error, "no GPU is visible to this task; "
                                "ask for some with --gpus-per-node, or use --backend cpu");
    return pt_fail(error, "CUDA cannot start: %s; check the node with nvidia-smi",
                   cudaGetErrorString(status));
}

static int choose_gpu(const struct pt_device_options *options, int *ordinal, struct pt_error *error)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0)
        return explain_no_gpu(status, error);

    /* A task that sees one GPU may have been given its own. If not, NCCL reports the duplicate. */
    int ranks = (int)pt_max(options->local_size, options->local_rank + 1);
    if (count > 1 && ranks > count)
        return pt_refuse(error,
                         "%d ranks on this node share %d GPUs, and each needs its own; "
                         "lower --ntasks-per-node or raise --gpus-per-node",
                         ranks, count);
    *ordinal = count > 1 ? options->local_rank : 0;
    return 0;
}

static void select_gpu(struct pt_device *device, int ordinal)
{
    struct cudaDeviceProp properties;
    snprintf(device->name, sizeof device->name, "GPU numbered %d", ordinal);
    if (!pt_cuda_check(device, cudaGetDeviceProperties(&properties, ordinal), "reading properties"))
        return;
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1,
             properties.name);
    device->architecture = 10 * properties.major + properties.minor;
    device->multiprocessors = properties.multiProcessorCount;
    device->shared_bytes = (int64_t)properties.sharedMemPerMultiprocessor;
    if (device->architecture < 80)
        pt_error_set(&device->failure, PT_BAD_INPUT,
                     "the %s is sm_%d, and bf16 needs sm_80 or later; "
                     "use a newer GPU, or --backend cpu",
                     device->name, device->architecture);
    else
        pt_cuda_check(device, cudaSetDevice(ordinal), "starting CUDA");
}

static void open_stream(struct pt_device *device)
{
    if (pt_cuda_check(device, cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking),
                      "creating a stream"))
        pt_cuda_check(device, cudaMalloc(&device->workspace, PT_CUDA_WORKSPACE_BYTES),
                      "allocating the workspace");
}

static void close_device(struct pt_device *device)
{
    if (!device)
        return;
    pt_cuda_network_close(device);
    if (device->stream)
        cudaStreamSynchronize(device->stream);
    pt_cuda_stamps_close(device);
    pt_cuda_graphs_close(device);
    pt_cuda_blas_close(device);
    pt_cuda_staging_close(device);
    if (device->workspace)
        cudaFree(device->workspace);
    if (device->stream)
        cudaStreamDestroy(device->stream);
    free(device);
}

static int open_device(const struct pt_device_options *options, struct pt_device **opened,
                       struct pt_error *error)
{
    static void (*const parts[])(struct pt_device *) = {open_stream, pt_cuda_staging_open,
                                                        pt_cuda_blas_open};
    /*
     * Streams that share a hardware queue hold each other up. CUDA's 8 queues are too few for our
     * 5 streams and NCCL's 2 for each communicator. It reads this in its first call.
     */
    if (setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0))
        return pt_out_of_memory(error);
    int ordinal = 0;
    if (choose_gpu(options, &ordinal, error))
        return -1;
    struct pt_device *device = calloc(1, sizeof *device);
    if (!device)
        return pt_out_of_memory(error);

    select_gpu(device, ordinal);
    for (int i = 0; i < PT_COUNT(parts) && !pt_cuda_failed(device); i++)
        parts[i](device);
    if (pt_cuda_report(device, error)) {
        close_device(device);
        return -1;
    }
    *opened = device;
    return 0;
}

static void describe(struct pt_device *device, struct pt_device_info *info)
{
    size_t available = 0, total = 0;
    pt_cuda_check(device, cudaMemGetInfo(&available, &total), "reading the free memory");
    snprintf(info->name, sizeof info->name, "%s", device->name);
    info->free_bytes = (int64_t)available;
}

static int allocate(struct pt_device *device, int64_t bytes, void **data, struct pt_error *error)
{
    /* Never 0 bytes, since a NULL tensor means one that is left out. */
    cudaError_t status = cudaMalloc(data, (size_t)pt_max(bytes, 1));
    if (status == cudaSuccess)
        return 0;
    if (status != cudaErrorMemoryAllocation) {
        pt_cuda_check(device, status, "allocating memory");
        return pt_cuda_report(device, error);
    }

    cudaGetLastError(); /* or the next launch would report it as its own */
    struct pt_device_info info;
    describe(device, &info);
    return pt_refuse(error,
                     "the %s has %.2f GiB free, and %.2f GiB more are needed; "
                     "use a smaller micro-batch, or split the model over more GPUs",
                     info.name, (double)info.free_bytes / 0x1p30, (double)bytes / 0x1p30);
}

static void release(struct pt_device *device, void *data)
{
    /* cudaFree() waits for every stream. After a failure that may be for ever, so exit frees it. */
    if (!pt_cuda_failed(device))
        pt_cuda_check(device, cudaFree(data), "freeing memory");
}

static int synchronize(struct pt_device *device, struct pt_error *error)
{
    pt_cuda_drain(device);
    return pt_cuda_report(device, error);
}

/* Without a profiler, NVTX tests one pointer and returns. So the number is not made into text. */
static void begin_range(struct pt_device *device, const char *name, int number)
{
    (void)device;
    nvtxRangePushEx(&(nvtxEventAttributes_t){
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = number < 0 ? NVTX_PAYLOAD_UNKNOWN : NVTX_PAYLOAD_TYPE_INT64,
        .payload.llValue = number,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    });
}

static void end_range(struct pt_device *device)
{
    (void)device;
    nvtxRangePop();
}

const struct pt_device_api pt_cuda_device_api = {
    .open = open_device,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .allocate_host = pt_cuda_allocate_host,
    .release_host = pt_cuda_release_host,
    .upload = pt_cuda_upload,
    .download = pt_cuda_download,
    .synchronize = synchronize,
    .open_stamps = pt_cuda_stamps_open,
    .stamp = pt_cuda_stamp,
    .stamp_reached = pt_cuda_stamp_reached,
    .stamp_seconds = pt_cuda_stamp_seconds,
    .begin_range = begin_range,
    .end_range = end_range,
};
