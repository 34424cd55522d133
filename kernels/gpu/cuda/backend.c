/* The module's one export. */
#include "kernels/backend.h"

#include "kernels/gpu/cuda/device.h"
#include "kernels/gpu/cuda/library.h"
#include "kernels/gpu/operations.h"

#define ENTRY(name, ...) pt_gpu_##name,
static const struct pt_compute_api compute_api = {PT_OPERATIONS(ENTRY, ENTRY)};

const struct pt_backend pentad_backend = {
    .version = PT_BACKEND_VERSION,
    .operations = PT_BACKEND_OPERATIONS,
    .compute_type = PT_BF16,
    .alignment = 8, /* 16 bytes: the widest access, and what tensor cores need */
    .largest_head = 256,
    .uses_nccl = true,
    .device = &pt_cuda_device_api,
    .compute = &compute_api,
    .collective = &pt_cuda_collective_api,
    .library = &pt_cuda_library_api,
};
