/* The cpu backend: fp32 on OpenBLAS, OpenMP and MPI, and the reference for every other one. */
#include "kernels/backend.h"

#include "kernels/cpu/device.h"
#include "kernels/cpu/operations.h"

#define ENTRY(name, ...) pt_cpu_##name,
static const struct pt_compute_api compute_api = {PT_OPERATIONS(ENTRY, ENTRY)};

const struct pt_backend pentad_backend = {
    .version = PT_BACKEND_VERSION,
    .operations = PT_BACKEND_OPERATIONS,
    .compute_type = PT_FP32,
    .alignment = 1,
    .largest_head = 512,
    .device = &pt_cpu_device_api,
    .compute = &compute_api,
#ifdef HAVE_MPI
    .collective = &pt_cpu_collective_api,
#endif
};
