/*
 * cuBLASLt's plans, for the matmuls of every type.
 *
 * cuBLASLt is column-major, so it sees each of our matrices transposed, and is asked for
 * out' = op(b)' op(a)'. Its first operand is therefore our b, and its bias runs along our rows.
 */
#ifndef PENTAD_KERNELS_GPU_CUDA_BLAS_H
#define PENTAD_KERNELS_GPU_CUDA_BLAS_H

#include <cublasLt.h>

#include "kernels/gpu/cuda/libraries.h"

enum { PT_BLAS_FIRST, PT_BLAS_SECOND, PT_BLAS_OUT, PT_BLAS_OPERANDS };

/* All that the choice of algorithm depends on. It has no padding, so it compares as bytes. */
struct pt_blas_problem {
    struct pt_blas_operand {
        int64_t rows, cols, stride; /* column-major */
        cudaDataType type;
        uint32_t alignment; /* bytes */
    } operands[PT_BLAS_OPERANDS];
    int32_t operations[2];   /* cublasOperation_t */
    int32_t scale_modes[2];  /* cublasLtMatmulMatrixScale_t */
    int32_t pointer_mode;    /* on the device, alpha and beta are pt_gpu_blas.factors */
    uint16_t bias_alignment; /* 0: no bias */
    uint16_t accumulate;
};

struct pt_blas_call {
    struct pt_blas_problem problem;
    void *data[PT_BLAS_OPERANDS];
    const void *bias, *scales[2]; /* optional */
};

struct pt_blas_plan {
    struct pt_blas_problem problem;
    uint64_t last_use; /* 0: empty */
    cublasLtMatmulDesc_t description;
    cublasLtMatrixLayout_t layouts[PT_BLAS_OPERANDS];
    cublasLtMatmulAlgo_t algorithm;
    bool unsupported; /* cuBLASLt has no algorithm, so our own kernel runs */
    bool prepared;    /* checked, and perhaps timed: it is the last of its set to be evicted */
};

/* A model has a few dozen shapes. */
enum { PT_BLAS_CACHE_SETS = 256, PT_BLAS_CACHE_WAYS = 8 };

struct pt_gpu_blas {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    float *factors; /* two, on a device that has nvfp4 */
    int processors; /* SMs that new plans are for; 0 for all */
    uint64_t clock;
    bool distrusted; /* it gave a wrong result, and so our own kernels run */
    struct pt_blas_plan plans[PT_BLAS_CACHE_SETS][PT_BLAS_CACHE_WAYS];
};

uint32_t pt_blas_alignment_of(const void *data);
struct pt_blas_operand pt_blas_operand_of(struct pt_tensor tensor);

/* The call's plan, pointed at its bias and scales. A new one is made by the heuristic alone. */
cublasStatus_t pt_blas_plan_for(struct pt_gpu_blas *blas, const struct pt_blas_call *call,
                                struct pt_blas_plan **found);

/* Up to *count algorithms for the plan, best first. *count becomes their number. */
cublasStatus_t pt_blas_list_candidates(struct pt_gpu_blas *blas, const struct pt_blas_plan *plan,
                                       cublasLtMatmulHeuristicResult_t *results, int *count);

/* The plan is what pt_blas_plan_for() has last given. */
cublasStatus_t pt_blas_execute(struct pt_device *device, const struct pt_blas_call *call,
                               const struct pt_blas_plan *plan);

/* "m=8, n=16 and k=32", by our names. */
void pt_blas_describe_sizes(const struct pt_blas_problem *problem, char *text, size_t size);

/* Fails the device unless `status` is success. */
void pt_blas_check(struct pt_device *device, cublasStatus_t status,
                   const struct pt_blas_problem *problem);

/* autotune.c */

/* Lists the candidates in `choice`, and if `by_timing` keeps the fastest. It spoils the output. */
void pt_blas_choose(struct pt_device *device, const struct pt_blas_call *call, bool by_timing,
                    struct pt_library_choice *choice);

/*
 * Makes random operands like those of `op`, calls pt_blas_choose(), and sets choice->error from the
 * results of the matmul and of our own kernel.
 */
typedef void pt_blas_comparison(struct pt_device *device, const void *op, bool by_timing,
                                struct pt_library_choice *choice);

/* As in pt_library_api. `call` is that of `op`. `compare` is NULL if cuBLASLt would not be asked.
 */
void pt_blas_prepare(struct pt_device *device, const struct pt_blas_call *call,
                     pt_blas_comparison *compare, const void *op,
                     const struct pt_library_request *request, struct pt_library_choice *choice);

#endif
