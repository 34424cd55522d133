/*
 * Small CUDA programs that test the simulator. Each has one flaw that can be switched on, and
 * returns whether its calls succeeded and its answer is right.
 */
#ifndef PENTAD_TESTS_GPUSIM_PROBE_PROBE_H
#define PENTAD_TESTS_GPUSIM_PROBE_PROBE_H

#include <vector>

#include "kernels/gpu/cuda/ptx.cuh"

struct Probe {
    const char *name;
    bool (*run)(bool flawed);
};

std::vector<Probe> kernel_probes();
std::vector<Probe> runtime_probes();
std::vector<Probe> nccl_probes();
/* NULL before cuBLAS 12.9. */
[[gnu::weak]] std::vector<Probe> narrow_probes();
/* NULL in a build without cuDNN. */
[[gnu::weak]] std::vector<Probe> cudnn_probes();

/* Both end the program if a call fails. */
void must(int status);
cudaStream_t new_stream();

/* Device memory, with copies that wait for their end. */
template <typename T>
struct Buffer {
    T *data = nullptr;
    size_t count;

    explicit Buffer(size_t elements) : count(elements)
    {
        must(cudaMalloc(&data, count * sizeof(T)));
    }

    Buffer(size_t elements, T value) : Buffer(elements)
    {
        write(std::vector<T>(count, value));
    }

    void write(const std::vector<T> &values) const
    {
        must(cudaMemcpyAsync(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
        must(cudaStreamSynchronize(nullptr));
    }

    std::vector<T> read(cudaStream_t stream = nullptr) const
    {
        std::vector<T> values(count);
        must(cudaMemcpyAsync(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost,
                             stream));
        must(cudaStreamSynchronize(stream));
        return values;
    }

    bool is_all(T value, cudaStream_t stream = nullptr) const
    {
        return read(stream) == std::vector<T>(count, value);
    }
};

#endif
