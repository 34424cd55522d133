/* The cuda backend: opening a GPU, timing events and NVTX, and the module's export. */
#include "kernels/backend.h"

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/libraries.h"

struct pt_gpu_timing {
    int ordinal; /* of the GPU */
    int count;
    cudaEvent_t events[];
};

static int open_timing_events(struct pt_device *device, int count, struct pt_error *error)
{
    struct pt_gpu_timing *timing = calloc(1, sizeof *timing + count * sizeof(cudaEvent_t));
    if (!timing)
        return pt_out_of_memory(error);
    device->timing = timing;
    cudaError_t status = cudaGetDevice(&timing->ordinal);
    while (!status && timing->count < count) {
        status = cudaEventCreateWithFlags(&timing->events[timing->count], cudaEventDefault);
        timing->count += !status;
    }
    pt_gpu_check(device, status, "creating timing events");
    return pt_gpu_report(device, error);
}

static void close_timing_events(struct pt_device *device)
{
    for (int i = 0; device->timing && i < device->timing->count; i++)
        cudaEventDestroy(device->timing->events[i]);
    free(device->timing);
}

static void record_timing_event(struct pt_device *device, int number)
{
    if (!pt_gpu_failed(device))
        pt_gpu_check(device, cudaEventRecord(device->timing->events[number], device->stream),
                     "recording a timing event");
}

/* It leaves device->failure to the thread that owns it, whose next call meets the same error. */
static bool query_timing_event(struct pt_device *device, int number)
{
    /* A thread that has chosen no GPU would make a context on the first, which is another's. */
    static _Thread_local bool has_gpu;
    if (!has_gpu)
        has_gpu = cudaSetDevice(device->timing->ordinal) == cudaSuccess;
    cudaError_t status = cudaEventQuery(device->timing->events[number]);
    if (status == cudaErrorNotReady)
        cudaGetLastError(); /* so that the next launch cannot take it for its own */
    return status == cudaSuccess;
}

static double elapsed_seconds(struct pt_device *device, int from, int to)
{
    float milliseconds = 0;
    cudaEvent_t *events = device->timing->events;
    if (!pt_gpu_failed(device))
        pt_gpu_check(device, cudaEventElapsedTime(&milliseconds, events[from], events[to]),
                     "reading a timing event");
    return milliseconds * 1e-3;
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
    if (!pt_gpu_check(device, cudaGetDeviceProperties(&properties, ordinal), "reading properties"))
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
        pt_gpu_check(device, cudaSetDevice(ordinal), "starting CUDA");
}

static void open_stream(struct pt_device *device)
{
    if (pt_gpu_check(device, cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking),
                     "creating a stream"))
        pt_gpu_check(device, cudaMalloc(&device->workspace, PT_GPU_WORKSPACE_BYTES),
                     "allocating the workspace");
}

static void close_device(struct pt_device *device)
{
    if (!device)
        return;
    pt_cuda_network_close(device);
    if (device->stream)
        cudaStreamSynchronize(device->stream);
    close_timing_events(device);
    pt_cuda_graphs_close(device);
    pt_cuda_cutlass_close(device);
    pt_cuda_blas_close(device);
    pt_gpu_staging_close(device);
    if (device->workspace)
        cudaFree(device->workspace);
    if (device->stream)
        cudaStreamDestroy(device->stream);
    free(device);
}

static int open_device(const struct pt_device_options *options, struct pt_device **opened,
                       struct pt_error *error)
{
    static void (*const parts[])(struct pt_device *) = {open_stream, pt_gpu_staging_open,
                                                        pt_cuda_blas_open};
    /*
     * Streams that share a hardware queue hold each other up. CUDA's 8 queues are too few for our
     * 6 streams and NCCL's 2 for each communicator. It reads this in its first call.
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
    for (int i = 0; i < PT_COUNT(parts) && !pt_gpu_failed(device); i++)
        parts[i](device);
    if (pt_gpu_report(device, error)) {
        close_device(device);
        return -1;
    }
    *opened = device;
    return 0;
}

static int synchronize(struct pt_device *device, struct pt_error *error)
{
    pt_gpu_drain(device);
    return pt_gpu_report(device, error);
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

static const struct pt_device_api device_api = {
    .open = open_device,
    .close = close_device,
    .describe = pt_gpu_describe,
    .allocate = pt_gpu_allocate,
    .release = pt_gpu_release,
    .allocate_host = pt_gpu_allocate_host,
    .release_host = pt_gpu_release_host,
    .upload = pt_gpu_upload,
    .download = pt_gpu_download,
    .synchronize = synchronize,
    .open_timing_events = open_timing_events,
    .record_timing_event = record_timing_event,
    .query_timing_event = query_timing_event,
    .elapsed_seconds = elapsed_seconds,
    .begin_range = begin_range,
    .end_range = end_range,
};

static void describe_libraries(struct pt_device *device, struct pt_library_info *info)
{
    pt_cuda_describe_blas(info);
    pt_cuda_describe_cutlass(device, info);
    pt_cuda_describe_cudnn(device, info);
}

static const struct pt_library_api library_api = {
    .describe = describe_libraries,
    .load_kernels = pt_gpu_load_kernels,
    .prepare_matmul = pt_gpu_prepare_matmul,
    .prepare_narrow_matmul = pt_gpu_prepare_narrow_matmul,
    .prepare_grouped_matmul = pt_gpu_prepare_grouped_matmul,
    .prepare_attention = pt_cuda_prepare_attention,
    .prepare_attention_backward = pt_cuda_prepare_attention_backward,
};

#define ENTRY(name, ...) pt_gpu_##name,
static const struct pt_compute_api compute_api = {PT_OPERATIONS(ENTRY, ENTRY)};

const struct pt_backend pentad_backend = {
    .version = PT_BACKEND_VERSION,
    .operations = PT_BACKEND_OPERATIONS,
    .compute_type = PT_BF16,
    .alignment = 8, /* 16 bytes: the widest access, and what tensor cores need */
    .largest_head = 256,
    .uses_nccl = true,
    .device = &device_api,
    .compute = &compute_api,
    .collective = &pt_cuda_collective_api,
    .library = &library_api,
};
