/* The cuda backend's device, and what its host-side parts offer each other. */
#ifndef PENTAD_KERNELS_GPU_CUDA_DEVICE_H
#define PENTAD_KERNELS_GPU_CUDA_DEVICE_H

#include <cuda_runtime_api.h>

#include "kernels/collective.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What NVIDIA recommends for cuBLASLt from Hopper on. */
enum { PT_CUDA_WORKSPACE_BYTES = 32 << 20 };

/* Used only by the thread that opened it, since the current GPU belongs to a thread. */
struct pt_device {
    char name[128];
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    int64_t shared_bytes;    /* of each */
    cudaStream_t stream;     /* the compute stream */
    void *workspace;         /* belongs to whichever operation is running on the compute stream */
    struct pt_error failure; /* the first one; its status is PT_OK until then */
    struct pt_cuda_staging *staging;
    struct pt_cuda_blas *blas;
    struct pt_cuda_graphs *graphs;   /* NULL until cuDNN is first asked */
    struct pt_cuda_stamps *stamps;   /* NULL unless asked for */
    struct pt_cuda_network *network; /* NULL unless connected */
};

static inline bool pt_cuda_failed(const struct pt_device *device)
{
    return device->failure.status != PT_OK;
}

/* Records a failure, unless there is an earlier one. */
void pt_cuda_fail(struct pt_device *device, const char *format, ...) PT_PRINTF(2, 3);

/* Records `status` if it is a failure. True if the device has had none, now or before. */
bool pt_cuda_check(struct pt_device *device, cudaError_t status, const char *what);

/* Returns 0, or -1 with the device's failure. */
int pt_cuda_report(const struct pt_device *device, struct pt_error *error);

/* Blocks until `stream` is empty, or until the device or the network has failed. */
void pt_cuda_finish(struct pt_device *device, cudaStream_t stream);

extern const struct pt_device_api pt_cuda_device_api;
extern const struct pt_collective_api pt_cuda_collective_api;

/* Each part's open() records its failure on the device, and its close() takes a half-open part. */

/* transfer.c */
void pt_cuda_staging_open(struct pt_device *device);
void pt_cuda_staging_close(struct pt_device *device);
int pt_cuda_allocate_host(struct pt_device *device, int64_t bytes, void **host,
                          struct pt_error *error);
void pt_cuda_release_host(struct pt_device *device, void *host);
void pt_cuda_upload(struct pt_device *device, struct pt_tensor to, const void *host);
void pt_cuda_download(struct pt_device *device, void *host, struct pt_tensor from);
/* Finishes the compute stream and hands over the downloads. */
void pt_cuda_drain(struct pt_device *device);

/* stamps.c */
int pt_cuda_stamps_open(struct pt_device *device, int count, struct pt_error *error);
void pt_cuda_stamps_close(struct pt_device *device);
void pt_cuda_stamp(struct pt_device *device, int number);
bool pt_cuda_stamp_reached(struct pt_device *device, int number);
double pt_cuda_stamp_seconds(struct pt_device *device, int from, int to);

/* matmul.c */
void pt_cuda_blas_open(struct pt_device *device);
void pt_cuda_blas_close(struct pt_device *device);

/* library.c. The entry must last as long as the module. */
struct pt_cuda_kernel {
    const void *function;
    struct pt_cuda_kernel *next;
};
void pt_cuda_list_kernel(struct pt_cuda_kernel *entry, const void *function);

/* cudnn_attention.c */
void pt_cuda_graphs_close(struct pt_device *device);

/* collective.c. Both do nothing on a device that is not connected. */
/* Records any failure that NCCL has met in the background. */
void pt_cuda_network_poll(struct pt_device *device);
/* Also ends the operations in flight, which might otherwise wait for their peers for ever. */
void pt_cuda_network_close(struct pt_device *device);

#ifdef __cplusplus
}
#endif

#endif
