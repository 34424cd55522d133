/* The module's one export. */
#include "kernels/backend.h"

#include "kernels/gpu/cuda/device.h"
#include "kernels/gpu/cuda/library.h"
#include "kernels/gpu/operations.h"

static const struct pt_compute_api compute_api = {
    .fill = pt_cuda_fill,
    .copy = pt_cuda_copy,
    .add = pt_cuda_add,
    .sum = pt_cuda_sum,
    .sum_rows = pt_cuda_sum_rows,
    .matmul = pt_cuda_matmul,
    .grouped_matmul = pt_cuda_grouped_matmul,
    .norm = pt_cuda_norm,
    .norm_backward = pt_cuda_norm_backward,
    .rope = pt_cuda_rope,
    .head_norm = pt_cuda_head_norm,
    .head_norm_backward = pt_cuda_head_norm_backward,
    .activation = pt_cuda_activation,
    .activation_backward = pt_cuda_activation_backward,
    .attention = pt_cuda_attention,
    .attention_backward = pt_cuda_attention_backward,
    .embed = pt_cuda_embed,
    .embed_backward = pt_cuda_embed_backward,
    .logit_stats = pt_cuda_logit_stats,
    .cross_entropy = pt_cuda_cross_entropy,
    .route = pt_cuda_route,
    .route_backward = pt_cuda_route_backward,
    .scatter = pt_cuda_scatter,
    .combine = pt_cuda_combine,
    .combine_backward = pt_cuda_combine_backward,
    .adamw = pt_cuda_adamw,
};

const struct pt_backend pentad_backend = {
    .version = PACKAGE_VERSION,
    .compute_type = PT_BF16,
    .alignment = 8, /* 16 bytes: the widest access, and what tensor cores need */
    .largest_head = 256,
    .uses_nccl = true,
    .device = &pt_cuda_device_api,
    .compute = &compute_api,
    .collective = &pt_cuda_collective_api,
    .library = &pt_cuda_library_api,
};
