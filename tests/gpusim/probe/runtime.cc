/* Flaws in the use of memory, streams and cuBLASLt. */
#include <cublasLt.h>

#include "tests/gpusim/probe/probe.h"

namespace
{

bool host_access(bool flawed)
{
    Buffer<float> x(1, 1);
    return (flawed ? *x.data : x.read()[0]) == 1;
}

bool uninitialised(bool flawed)
{
    Buffer<float> x(1);
    if (!flawed)
        x.write({0});
    return x.read()[0] * 0 == 0;
}

bool use_after_free(bool flawed)
{
    Buffer<float> x(1, 1), other(1);
    must(cudaFree(flawed ? x.data : other.data));
    return x.is_all(1);
}

bool copy_direction(bool flawed)
{
    Buffer<float> x(1);
    float host = 1;
    return cudaMemcpyAsync(x.data, &host, sizeof host,
                           flawed ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice) == cudaSuccess;
}

/* A pageable source may be reused as soon as the call returns, and a pinned one may not. */
bool pinned_reuse(bool flawed)
{
    Buffer<float> x(1);
    float pageable = 0, *source = &pageable;
    if (flawed)
        must(cudaMallocHost(reinterpret_cast<void **>(&source), sizeof *source));
    *source = 1;
    must(cudaMemcpyAsync(x.data, source, sizeof *source, cudaMemcpyHostToDevice));
    *source = 2;
    return x.is_all(1);
}

/* Each wait of the host ranks the streams anew, so a race shows in about half of the rounds. */
bool stream_wait(bool flawed)
{
    cudaStream_t writer = new_stream(), reader = new_stream();
    cudaEvent_t written = nullptr;
    must(cudaEventCreateWithFlags(&written, cudaEventDisableTiming));
    bool right = true;
    for (int round = 0; round < 32; round++) {
        Buffer<int> x(1, 0), y(1, 1);
        must(cudaMemcpyAsync(x.data, y.data, sizeof(int), cudaMemcpyDeviceToDevice, writer));
        must(cudaEventRecord(written, writer));
        if (!flawed)
            must(cudaStreamWaitEvent(reader, written));
        right &= x.is_all(1, reader);
    }
    must(cudaDeviceSynchronize());
    return right;
}

enum class Flaw { leading_dimension, types, alignment, workspace, overlap, extent };

cublasLtMatrixLayout_t square(cudaDataType type, int size, int ld)
{
    cublasLtMatrixLayout_t layout = nullptr;
    must(cublasLtMatrixLayoutCreate(&layout, type, size, size, ld));
    return layout;
}

cublasLtMatmulPreference_t offering(uint64_t workspace_bytes)
{
    cublasLtMatmulPreference_t preference = nullptr;
    must(cublasLtMatmulPreferenceCreate(&preference));
    must(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                              &workspace_bytes, sizeof workspace_bytes));
    return preference;
}

/* Squares a matrix of ones. */
template <Flaw Which>
bool gemm(bool flawed)
{
    auto has = [&](Flaw flaw) { return flawed && flaw == Which; };
    constexpr int size = 12;
    constexpr size_t count = size_t{size} * size, workspace_bytes = 1024;
    Buffer<float> a(count + 4, 1), d(has(Flaw::extent) ? count - 1 : count);
    Buffer<char> workspace(workspace_bytes);

    cublasLtHandle_t handle = nullptr;
    cublasLtMatmulDesc_t operation = nullptr;
    must(cublasLtCreate(&handle));
    must(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    auto *in = square(CUDA_R_32F, size, has(Flaw::leading_dimension) ? size - 1 : size);
    auto *out = square(has(Flaw::types) ? CUDA_R_16BF : CUDA_R_32F, size, size);
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    must(cublasLtMatmulAlgoGetHeuristic(handle, operation, in, in, out, out,
                                        offering(workspace_bytes), 1, &best, &found));

    const float one = 1, zero = 0;
    const float *b = has(Flaw::overlap) ? d.data : has(Flaw::alignment) ? a.data + 4 : a.data;
    must(cublasLtMatmul(handle, operation, &one, a.data, in, b, in, &zero, d.data, out, d.data, out,
                        &best.algo, workspace.data, has(Flaw::workspace) ? 0 : workspace_bytes,
                        nullptr));
    return d.is_all(size);
}

} // namespace

std::vector<Probe> runtime_probes()
{
    return {
        {"host-access", host_access},
        {"uninitialised", uninitialised},
        {"use-after-free", use_after_free},
        {"copy-direction", copy_direction},
        {"pinned-reuse", pinned_reuse},
        {"stream-wait", stream_wait},
        {"leading-dimension", gemm<Flaw::leading_dimension>},
        {"matrix-types", gemm<Flaw::types>},
        {"matrix-alignment", gemm<Flaw::alignment>},
        {"workspace", gemm<Flaw::workspace>},
        {"matrix-overlap", gemm<Flaw::overlap>},
        {"matrix-extent", gemm<Flaw::extent>},
    };
}
