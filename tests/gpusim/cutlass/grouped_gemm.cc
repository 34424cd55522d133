/*
 * CUTLASS's grouped GEMM, whose kernels need instructions that are not simulated. As they do, it
 * reads its problems when it runs, and needs every address and stride to suit a tensor map.
 */
#include <cstring>

#include "kernels/gpu/cuda/cutlass_gemm.h"
#include "tests/gpusim/blas/gemm.h"
#include "tests/gpusim/machine/pages.h"
#include "tests/gpusim/runtime/call.h"

using namespace gpusim;

namespace
{

constexpr size_t tensor_map_alignment = 16, tensor_map_bytes = 128, tensor_maps_per_block = 8;

template <typename T>
T element(const Memory &memory, const T *array, int index)
{
    if (reinterpret_cast<uintptr_t>(array) % tensor_map_alignment)
        refuse(cudaErrorMisalignedAddress, "an array of the problems is not aligned to 16 bytes");
    memory.require(array + index, sizeof *array, cudaErrorIllegalAddress, "a problem");
    return array[index];
}

/* One that is stored as `rows` x `cols`. */
Matrix operand(const Memory &memory, const pt_cutlass_matrices &matrices, int index, bool bf16,
               int64_t rows, int64_t cols)
{
    void *data = element(memory, matrices.data, index);
    int64_t stride = element(memory, matrices.strides, index), size = bf16 ? 2 : 4;
    if ((reinterpret_cast<uintptr_t>(data) | stride * size | cols * size) % tensor_map_alignment)
        refuse(cudaErrorMisalignedAddress, "a matrix of problem %d is not aligned to 16 bytes",
               index);
    if (stride < cols)
        refuse(cudaErrorIllegalInstruction, "the rows of a matrix of problem %d overlap", index);
    memory.require(data, ((rows - 1) * stride + cols) * size, cudaErrorIllegalAddress, "a matrix");
    return {data, bf16, rows, cols, stride, 1};
}

void solve(const Device &device, const pt_cutlass_problems &p, int index)
{
    const Memory &memory = device.memory;
    auto [m, n, k] = element(memory, p.shapes, index);
    if (m == 0)
        return;
    if (m < 0 || n < 1 || k < 1)
        refuse(cudaErrorIllegalInstruction, "problem %d is %d x %d x %d", index, m, n, k);
    bool weights = p.pass == PT_GROUPED_WEIGHTS;
    Matrix a = weights ? operand(memory, p.a, index, true, k, m).transposed()
                       : operand(memory, p.a, index, true, m, k);
    Matrix b = p.pass == PT_GROUPED_FORWARD ? operand(memory, p.b, index, true, n, k).transposed()
                                            : operand(memory, p.b, index, true, k, n);
    Matrix out = operand(memory, p.out, index, !weights, m, n);
    multiply({device.settings.faults.cutlass ? faulty_factor : 1,
              p.accumulate ? 1.0F : 0.0F,
              a,
              b,
              out,
              out,
              {}});
}

template <int Architecture>
const char *launch(const pt_cutlass_problems *problems, cudaStream_t stream)
{
    cudaError_t status = runtime_call("cutlass", [&](Device &device) {
        const pt_cutlass_problems p = *problems;
        size_t maps = p.multiprocessors * tensor_maps_per_block * tensor_map_bytes;
        if (device.settings.architecture.number != Architecture)
            refuse(cudaErrorNoKernelImageForDevice, "the kernel is for sm_%da", Architecture);
        if (p.multiprocessors < 2 || p.multiprocessors > multiprocessors)
            refuse(cudaErrorInvalidConfiguration, "%d multiprocessors do not make the clusters",
                   p.multiprocessors);
        if (maps > (size_t)p.workspace_bytes || reinterpret_cast<uintptr_t>(p.workspace) % 256)
            refuse(cudaErrorInvalidValue, "the workspace cannot hold the tensor maps");
        device.memory.require(p.workspace, p.workspace_bytes, cudaErrorInvalidValue,
                              "the workspace");
        device.load(format("CUTLASS %d", p.pass));
        device.enqueue(stream_of(device, stream), local_task("cutlass", [&device, p, maps] {
                           poison(p.workspace, maps);
                           for (int index = 0; index < p.count; index++)
                               solve(device, p, index);
                       }));
        return cudaSuccess;
    });
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

} // namespace

const pt_cutlass_kernels pt_cutlass_sm90 = {{4, 2, 0}, launch<90>};
const pt_cutlass_kernels pt_cutlass_sm100 = {{4, 2, 0}, launch<100>};
