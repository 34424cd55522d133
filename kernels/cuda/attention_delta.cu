/* The term that attention's backward pass subtracts for each query and head. */
#include "kernels/cuda/grid.cuh"

using namespace pt;

/* Runs of `lanes` neighbouring threads cover one head each. */
static __global__ void delta_kernel(pt_attention_backward op, int lanes)
{
    const int vectors = (int)op.out.cols / VECTOR;
    for_each_row(op.out.rows, [&](int64_t row) {
        for (int first = 0; first < vectors; first += block_threads()) {
            const int index = first + thread_index(), col = index * VECTOR;
            float dot = 0;
            if (index < vectors)
                dot = sum_of(load(at(op.out, row, col)) * load(at(op.dout, row, col)));
            dot = warp_reduce(dot, plus(), lanes);
            if (index < vectors && index % lanes == 0)
                *at<float>(op.delta, row, index / lanes) = dot;
        }
    });
}

void pt_cuda_attention_delta(pt_device *device, const pt_attention_backward *op)
{
    const int64_t head_size = op->out.cols / op->delta.cols;
    if (check_head_size(device, head_size))
        run(device, "attention_delta", delta_kernel,
            per_row(device, op->out.rows, threads_for(op->out.cols / VECTOR, 1)), *op,
            (int)head_size / VECTOR);
}
