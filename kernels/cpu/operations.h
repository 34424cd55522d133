/* The entries of pt_compute_api, whose meanings are in kernels/compute.h. Every real is fp32. */
#ifndef PENTAD_KERNELS_CPU_OPERATIONS_H
#define PENTAD_KERNELS_CPU_OPERATIONS_H

#include "kernels/compute.h"

void pt_cpu_fill(struct pt_device *device, struct pt_tensor out, float value);
void pt_cpu_copy(struct pt_device *device, struct pt_tensor out, struct pt_tensor x);
void pt_cpu_add(struct pt_device *device, const struct pt_add *op);
void pt_cpu_sum(struct pt_device *device, const struct pt_sum *op);
void pt_cpu_sum_rows(struct pt_device *device, struct pt_tensor total, struct pt_tensor x);
void pt_cpu_matmul(struct pt_device *device, const struct pt_matmul *op);
void pt_cpu_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op);

void pt_cpu_norm(struct pt_device *device, const struct pt_norm *op);
void pt_cpu_norm_backward(struct pt_device *device, const struct pt_norm_backward *op);
void pt_cpu_rope(struct pt_device *device, const struct pt_rope *op);
void pt_cpu_head_norm(struct pt_device *device, const struct pt_head_norm *op);
void pt_cpu_head_norm_backward(struct pt_device *device, const struct pt_head_norm_backward *op);
void pt_cpu_activation(struct pt_device *device, const struct pt_activation *op);
void pt_cpu_activation_backward(struct pt_device *device, const struct pt_activation_backward *op);

void pt_cpu_attention(struct pt_device *device, const struct pt_attention *op);
void pt_cpu_attention_backward(struct pt_device *device, const struct pt_attention_backward *op);

void pt_cpu_embed(struct pt_device *device, const struct pt_embed *op);
void pt_cpu_embed_backward(struct pt_device *device, const struct pt_embed_backward *op);
void pt_cpu_logit_stats(struct pt_device *device, const struct pt_logit_stats *op);
void pt_cpu_cross_entropy(struct pt_device *device, const struct pt_cross_entropy *op);

void pt_cpu_route(struct pt_device *device, const struct pt_routing *op);
void pt_cpu_route_backward(struct pt_device *device, const struct pt_route_backward *op);
void pt_cpu_scatter(struct pt_device *device, const struct pt_dispatch *op);
void pt_cpu_combine(struct pt_device *device, const struct pt_dispatch *op);
void pt_cpu_combine_backward(struct pt_device *device, const struct pt_dispatch *op);

void pt_cpu_adamw(struct pt_device *device, const struct pt_adamw *op);

#endif
