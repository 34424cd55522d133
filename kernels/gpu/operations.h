/* The entries of the backend's pt_compute_api. kernels/compute.h says what each one means. */
#ifndef PENTAD_KERNELS_GPU_OPERATIONS_H
#define PENTAD_KERNELS_GPU_OPERATIONS_H

#include "kernels/compute.h"

#ifdef __cplusplus
extern "C" {
#endif

void pt_cuda_fill(struct pt_device *device, struct pt_tensor out, float value);
void pt_cuda_copy(struct pt_device *device, struct pt_tensor out, struct pt_tensor x);
void pt_cuda_add(struct pt_device *device, const struct pt_add *op);
void pt_cuda_sum(struct pt_device *device, const struct pt_sum *op);
/* Here `x` may be fp32 as well, and it may be in the workspace if it is. */
void pt_cuda_sum_rows(struct pt_device *device, struct pt_tensor total, struct pt_tensor x);
void pt_cuda_matmul(struct pt_device *device, const struct pt_matmul *op);
/*
 * Likewise, with the algorithm that suits `model`, whose operands are the same but for their
 * numbers of rows and are not read. Products that differ in every step can so share a few choices.
 */
void pt_cuda_matmul_like(struct pt_device *device, const struct pt_matmul *op,
                         const struct pt_matmul *model);
/* Our own kernel: cuBLASLt's oracle and fallback. k is at least 1. */
void pt_cuda_builtin_matmul(struct pt_device *device, const struct pt_matmul *op);
/* A matmul whose k is at most 1, so that `a` and `b` are one row each, or empty. */
void pt_cuda_outer_product(struct pt_device *device, const struct pt_matmul *op);
void pt_cuda_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op);

void pt_cuda_norm(struct pt_device *device, const struct pt_norm *op);
void pt_cuda_norm_backward(struct pt_device *device, const struct pt_norm_backward *op);
void pt_cuda_rope(struct pt_device *device, const struct pt_rope *op);
void pt_cuda_head_norm(struct pt_device *device, const struct pt_head_norm *op);
void pt_cuda_head_norm_backward(struct pt_device *device, const struct pt_head_norm_backward *op);
void pt_cuda_activation(struct pt_device *device, const struct pt_activation *op);
void pt_cuda_activation_backward(struct pt_device *device, const struct pt_activation_backward *op);

/* Through cuDNN where that has been prepared, and otherwise through the two builtin ones. */
void pt_cuda_attention(struct pt_device *device, const struct pt_attention *op);
void pt_cuda_attention_backward(struct pt_device *device, const struct pt_attention_backward *op);
void pt_cuda_builtin_attention(struct pt_device *device, const struct pt_attention *op);
void pt_cuda_builtin_attention_backward(struct pt_device *device,
                                        const struct pt_attention_backward *op);
/* Fills op->delta for the block's queries, and adds to op->dsinks if there are sinks. */
void pt_cuda_attention_delta(struct pt_device *device, const struct pt_attention_backward *op);

void pt_cuda_embed(struct pt_device *device, const struct pt_embed *op);
void pt_cuda_embed_backward(struct pt_device *device, const struct pt_embed_backward *op);
void pt_cuda_logit_stats(struct pt_device *device, const struct pt_logit_stats *op);
void pt_cuda_cross_entropy(struct pt_device *device, const struct pt_cross_entropy *op);

void pt_cuda_route(struct pt_device *device, const struct pt_routing *op);
void pt_cuda_route_backward(struct pt_device *device, const struct pt_route_backward *op);
void pt_cuda_scatter(struct pt_device *device, const struct pt_dispatch *op);
void pt_cuda_combine(struct pt_device *device, const struct pt_dispatch *op);
void pt_cuda_combine_backward(struct pt_device *device, const struct pt_dispatch *op);

void pt_cuda_adamw(struct pt_device *device, const struct pt_adamw *op);

#ifdef __cplusplus
}
#endif

#endif
