/* CUTLASS's grouped GEMM, behind C functions: bf16 operands, and fp32 sums. */
#ifndef PENTAD_KERNELS_GPU_CUDA_CUTLASS_GEMM_H
#define PENTAD_KERNELS_GPU_CUDA_CUTLASS_GEMM_H

#include <cuda_runtime_api.h>

#include "kernels/compute.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A problem with m = 0 is skipped. In any other, k is at least 1. */
struct pt_cutlass_shape {
    int32_t m, n, k;
};

/* Row-major. The addresses, and the strides in bytes, are multiples of 16. */
struct pt_cutlass_matrices {
    void **data;
    int64_t *strides; /* in elements */
};

/*
 * For each of `count` problems, out = op(a) op(b), transposed as pt_matmul_of_group() has it for
 * the pass. `out` is fp32 in the weights' pass. All the arrays are on the device, aligned to 16.
 */
struct pt_cutlass_problems {
    enum pt_grouped_pass pass;
    bool accumulate;
    int count;
    struct pt_cutlass_shape *shapes;
    struct pt_cutlass_matrices a, b, out;
    int multiprocessors; /* each gets one block, which stays until all problems are done */
    void *workspace;     /* aligned to 256 */
    int64_t workspace_bytes;
};

struct pt_cutlass_kernels {
    int version[3];
    /* Returns NULL, or why it has queued nothing. */
    const char *(*launch)(const struct pt_cutlass_problems *problems, cudaStream_t stream);
};

/* Each runs on that very architecture, and no later one. Null if the build lacks it. */
extern const struct pt_cutlass_kernels pt_cutlass_sm90 __attribute__((weak));
extern const struct pt_cutlass_kernels pt_cutlass_sm100 __attribute__((weak));

#ifdef __cplusplus
}
#endif

#endif
