/* The entries of the backend's pt_compute_api. kernels/compute.h says what each one means. */
#ifndef PENTAD_KERNELS_GPU_OPERATIONS_H
#define PENTAD_KERNELS_GPU_OPERATIONS_H

#include "kernels/library.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The vendor's directory defines matmul, narrow_matmul, grouped_matmul, attention and
 * attention_backward, which use its libraries where they have been prepared, and otherwise the
 * builtin kernels below. sum_rows also takes an fp32 x, which may be in the workspace. norm's `out`
 * may be left out.
 */
#define PT_GPU_PROTOTYPE(name, ...) pt_##name##_fn pt_gpu_##name;
PT_OPERATIONS(PT_GPU_PROTOTYPE, PT_GPU_PROTOTYPE)

/*
 * For a BLAS that takes one level of scales. factors[0] becomes the product of the operands' tensor
 * scales, and factors[1] 1 or 0, as `accumulate` is.
 */
void pt_gpu_narrow_factors(struct pt_device *device, float *factors,
                           const struct pt_narrow_matmul *op);

/* As in pt_library_api. */
void pt_gpu_prepare_narrow_matmul(struct pt_device *device, const struct pt_narrow_matmul *op,
                                  const struct pt_library_request *request,
                                  struct pt_library_choice *choice);
void pt_gpu_prepare_matmul(struct pt_device *device, const struct pt_matmul *op,
                           const struct pt_library_request *request,
                           struct pt_library_choice *choice);
void pt_gpu_prepare_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op,
                                   struct pt_library_choice *choice);

/* Our own kernels: the libraries' oracles and fallbacks. The matmul's k is at least 1. */
pt_matmul_fn pt_gpu_builtin_matmul;
pt_narrow_matmul_fn pt_gpu_builtin_narrow_matmul;
pt_grouped_matmul_fn pt_gpu_builtin_grouped_matmul;
pt_attention_fn pt_gpu_builtin_attention;
pt_attention_backward_fn pt_gpu_builtin_attention_backward;

/* The bias's part of a grouped matmul, if it is the weights' pass and has one. */
pt_grouped_matmul_fn pt_gpu_grouped_bias_gradient;

/* A matmul whose k is at most 1, so that `a` and `b` are one row each, or empty. */
pt_matmul_fn pt_gpu_outer_product;

/* Fills op->delta for the block's queries, and adds to op->dsinks if there are sinks. */
pt_attention_backward_fn pt_gpu_attention_delta;

#ifdef __cplusplus
}
#endif

#endif
