/* cuBLASLt's plans: what matmul.c, which runs them, shares with matmul_choice.c. */
#ifndef PENTAD_KERNELS_GPU_CUDA_MATMUL_H
#define PENTAD_KERNELS_GPU_CUDA_MATMUL_H

#include <cublasLt.h>

#include "kernels/gpu/cuda/device.h"
#include "kernels/gpu/operations.h"

/* A dense model has a few dozen shapes, and each product of an expert a few dozen more. */
enum { CACHE_SETS = 256, CACHE_WAYS = 8 };

enum { FIRST, SECOND, OUT, OPERANDS };

/* All that the choice of algorithm depends on. It has no padding, so it compares as bytes. */
struct problem {
    struct operand {
        int64_t rows, cols, stride; /* column-major */
        cudaDataType type;
        uint32_t alignment; /* bytes */
    } operands[OPERANDS];
    int32_t first_operation, second_operation; /* cublasOperation_t */
    uint32_t bias_alignment;                   /* 0: no bias */
    uint32_t accumulate;
};

struct plan {
    struct problem problem;
    uint64_t last_use; /* 0: empty */
    cublasLtMatmulDesc_t description;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulAlgo_t algorithm;
    bool unsupported; /* cuBLASLt has no algorithm, so our own kernel runs */
    bool prepared;    /* checked, and perhaps timed: it is the last of its set to be evicted */
};

struct pt_cuda_blas {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    uint64_t clock;
    bool distrusted; /* it gave a wrong result, and so our own kernel runs */
    struct plan plans[CACHE_SETS][CACHE_WAYS];
};

/* The matmul's plan, made by the heuristic alone if it is new. */
cublasStatus_t pt_cuda_blas_plan(struct pt_cuda_blas *blas, const struct pt_matmul *op,
                                 struct plan **found);

/* Up to *count algorithms for the plan, best first. *count becomes their number. */
cublasStatus_t pt_cuda_blas_candidates(struct pt_cuda_blas *blas, const struct plan *plan,
                                       cublasLtMatmulHeuristicResult_t *results, int *count);

cublasStatus_t pt_cuda_blas_execute(struct pt_device *device, const struct pt_matmul *op,
                                    const struct plan *plan,
                                    const cublasLtMatrixLayout_t layouts[OPERANDS]);

#endif
