/* Flaws inside a kernel, or in its launch. */
#include "tests/gpusim/probe/probe.h"

namespace
{

constexpr unsigned THREADS = 128, ALL_LANES = 0xffffffff;
constexpr size_t BYTES = THREADS * sizeof(float);

/* Every kernel is given ones, and must turn them into twos. */
using Kernel = void(float *x, bool flawed);

template <Kernel *Function, size_t Count = THREADS>
bool doubles(bool flawed)
{
    Buffer<float> x(Count, 1);
    must(pt::launch(Function, {1, THREADS, BYTES, nullptr}, x.data, flawed));
    return x.is_all(2);
}

__global__ void barrier(float *x, bool flawed)
{
    float *shared = pt::shared_memory<float>();
    shared[threadIdx.x] = x[threadIdx.x];
    if (!flawed)
        __syncthreads();
    x[threadIdx.x] += shared[threadIdx.x ^ 32];
}

/* The second barrier keeps a quick warp from overwriting what a slow one has yet to read. */
__global__ void reuse_barrier(float *x, bool flawed)
{
    float *shared = pt::shared_memory<float>();
    shared[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] += shared[threadIdx.x ^ 32];
    if (!flawed)
        __syncthreads();
    shared[threadIdx.x] = 0;
}

__global__ void warp_barrier(float *x, bool flawed)
{
    float *shared = pt::shared_memory<float>();
    shared[threadIdx.x] = x[threadIdx.x];
    if (!flawed)
        __syncwarp();
    x[threadIdx.x] += shared[threadIdx.x ^ 1];
}

__global__ void divergent_barrier(float *x, bool flawed)
{
    if (flawed && threadIdx.x < 32)
        __syncthreads();
    __syncthreads();
    x[threadIdx.x] = 2;
}

__global__ void divergent_shuffle(float *x, bool flawed)
{
    if (!flawed || threadIdx.x != 7)
        x[threadIdx.x] += __shfl_xor_sync(ALL_LANES, 1.0F, 1);
    __syncthreads();
}

__global__ void divergent_mma(float *x, bool flawed)
{
    if (flawed && threadIdx.x == 7)
        return;
    const uint32_t quarters = pt::pack_bf16(0.25F, 0.25F);
    float c[4] = {x[threadIdx.x]};
    pt::mma(c, {quarters, quarters, quarters, quarters}, quarters, quarters);
    x[threadIdx.x] = c[0];
}

/* The copy is in the older of two groups. */
__global__ void copy_wait(float *x, bool flawed)
{
    float *own = pt::shared_memory<float>() + threadIdx.x;
    pt::copy_async<4>(own, x + threadIdx.x, true);
    pt::commit_copies();
    pt::commit_copies();
    if (flawed)
        pt::wait_copies<2>();
    else
        pt::wait_copies<1>();
    x[threadIdx.x] += *own;
}

__global__ void copy_source(float *x, bool flawed)
{
    pt::copy_async<4>(pt::shared_memory<float>() + threadIdx.x, x + THREADS, flawed);
    x[threadIdx.x] = 2;
}

__global__ void matrix_address(float *x, bool flawed)
{
    uint32_t registers[4];
    pt::load_matrices(registers, pt::shared_memory<char>() + (flawed ? 8 : 16));
    x[threadIdx.x] = 2;
}

__global__ void vector_alignment(float *x, bool flawed)
{
    x[threadIdx.x] = 2;
    if (threadIdx.x == 0)
        *reinterpret_cast<float4 *>(x + (flawed ? 2 : 4)) = {2, 2, 2, 2};
}

template <int Count, int Stray>
__global__ void stray_write(float *x, bool flawed)
{
    if (threadIdx.x < Count)
        x[threadIdx.x] = 2;
    if (flawed)
        x[Stray] = 2;
}

/* What it reads is never used, so only a sanitizer can tell. */
__global__ void stray_read(float *x, bool flawed)
{
    pt::shared_memory<float>()[threadIdx.x] = x[flawed ? -1 : 0];
    __syncthreads();
    x[threadIdx.x] = 2;
}

__global__ void shared_overrun(float *x, bool flawed)
{
    pt::shared_memory<float>()[static_cast<int>(threadIdx.x) - (flawed ? 1 : 0)] = 0;
    x[threadIdx.x] = 2;
}

__global__ void mark_in_turn(int *x, bool flawed)
{
    x[blockIdx.x] = flawed && blockIdx.x > 0 ? x[blockIdx.x - 1] : 1;
}

bool block_order(bool flawed)
{
    Buffer<int> x(64, 0);
    must(pt::launch(mark_in_turn, {64, 1, 0, nullptr}, x.data, flawed));
    return x.is_all(1);
}

__global__ void idle(const float *)
{
}

bool host_pointer(bool flawed)
{
    Buffer<float> device(1);
    std::vector<float> host(1);
    return pt::launch(idle, {1, 1, 0, nullptr}, flawed ? host.data() : device.data) == cudaSuccess;
}

bool grid_limit(bool flawed)
{
    return pt::launch(idle, {dim3(1, flawed ? 65536 : 65535), 1, 0, nullptr}, nullptr) ==
           cudaSuccess;
}

bool block_limit(bool flawed)
{
    return pt::launch(idle, {1, dim3(32, flawed ? 33 : 32), 0, nullptr}, nullptr) == cudaSuccess;
}

bool shared_limit(bool flawed)
{
    return pt::launch(idle, {1, 1, size_t{flawed ? 100U : 99U} << 10, nullptr}, nullptr) ==
           cudaSuccess;
}

/* Goes around pt::launch(), which would opt in. */
bool shared_opt_in(bool flawed)
{
    const float *argument = nullptr;
    gpusim::launch({reinterpret_cast<const void *>(idle), 1, 1, size_t{flawed ? 49U : 48U} << 10,
                    nullptr, &argument, sizeof argument, gpusim::call_kernel<const float *>,
                    gpusim::Site::here()});
    return cudaGetLastError() == cudaSuccess;
}

} // namespace

std::vector<Probe> kernel_probes()
{
    return {
        {"barrier", doubles<barrier>},
        {"reuse-barrier", doubles<reuse_barrier>},
        {"warp-barrier", doubles<warp_barrier>},
        {"divergent-barrier", doubles<divergent_barrier>},
        {"divergent-shuffle", doubles<divergent_shuffle>},
        {"divergent-mma", doubles<divergent_mma>},
        {"copy-wait", doubles<copy_wait>},
        {"copy-source", doubles<copy_source>},
        {"matrix-address", doubles<matrix_address>},
        {"vector-alignment", doubles<vector_alignment>},
        {"guard-page", doubles<stray_write<THREADS, THREADS>>},
        {"red-zone-after", doubles<stray_write<100, 100>, 100>},
        {"red-zone-before", doubles<stray_write<THREADS, -1>>},
        {"stray-read", doubles<stray_read>},
        {"shared-overrun", doubles<shared_overrun>},
        {"block-order", block_order},
        {"host-pointer", host_pointer},
        {"grid-limit", grid_limit},
        {"block-limit", block_limit},
        {"shared-limit", shared_limit},
        {"shared-opt-in", shared_opt_in},
    };
}
