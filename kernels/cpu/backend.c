/* The cpu backend: fp32 on OpenBLAS, OpenMP and MPI, and the reference for every other one. */
#include "kernels/backend.h"

#include "kernels/cpu/device.h"
#include "kernels/cpu/operations.h"

static const struct pt_compute_api compute_api = {
    .fill = pt_cpu_fill,
    .copy = pt_cpu_copy,
    .add = pt_cpu_add,
    .sum = pt_cpu_sum,
    .sum_rows = pt_cpu_sum_rows,
    .matmul = pt_cpu_matmul,
    .grouped_matmul = pt_cpu_grouped_matmul,
    .norm = pt_cpu_norm,
    .norm_backward = pt_cpu_norm_backward,
    .rope = pt_cpu_rope,
    .head_norm = pt_cpu_head_norm,
    .head_norm_backward = pt_cpu_head_norm_backward,
    .activation = pt_cpu_activation,
    .activation_backward = pt_cpu_activation_backward,
    .attention = pt_cpu_attention,
    .attention_backward = pt_cpu_attention_backward,
    .embed = pt_cpu_embed,
    .embed_backward = pt_cpu_embed_backward,
    .logit_stats = pt_cpu_logit_stats,
    .cross_entropy = pt_cpu_cross_entropy,
    .route = pt_cpu_route,
    .route_backward = pt_cpu_route_backward,
    .scatter = pt_cpu_scatter,
    .combine = pt_cpu_combine,
    .combine_backward = pt_cpu_combine_backward,
    .adamw = pt_cpu_adamw,
};

const struct pt_backend pentad_backend = {
    .version = PACKAGE_VERSION,
    .compute_type = PT_FP32,
    .alignment = 1,
    .largest_head = 512,
    .device = &pt_cpu_device_api,
    .compute = &compute_api,
#ifdef HAVE_MPI
    .collective = &pt_cpu_collective_api,
#endif
};
