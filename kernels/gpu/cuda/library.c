/* What the backend does before a job's first step. */
#include "kernels/gpu/cuda/library.h"

#include "kernels/gpu/cuda/device.h"

static struct pt_cuda_kernel *kernels;

void pt_cuda_list_kernel(struct pt_cuda_kernel *entry, const void *function)
{
    *entry = (struct pt_cuda_kernel){function, kernels};
    kernels = entry;
}

/*
 * CUDA loads a kernel on first use, and may wait for every stream to do so, also for one that waits
 * for a peer. CUDA_MODULE_LOADING=EAGER would prevent that, but for all of the libraries' thousands
 * too. Those that a job needs are loaded by their checks.
 */
static void load_kernels(struct pt_device *device)
{
    struct cudaFuncAttributes attributes;
    for (const struct pt_cuda_kernel *kernel = kernels; kernel && !pt_cuda_failed(device);
         kernel = kernel->next)
        pt_cuda_check(device, cudaFuncGetAttributes(&attributes, kernel->function),
                      "loading a kernel");
}

static void describe(struct pt_device *device, struct pt_library_info *info)
{
    pt_cuda_describe_blas(info);
    pt_cuda_describe_cudnn(device, info);
}

const struct pt_library_api pt_cuda_library_api = {
    .describe = describe,
    .load_kernels = load_kernels,
    .prepare_matmul = pt_cuda_prepare_matmul,
    .prepare_grouped_matmul = pt_cuda_prepare_grouped_matmul,
    .prepare_attention = pt_cuda_prepare_attention,
    .prepare_attention_backward = pt_cuda_prepare_attention_backward,
};
