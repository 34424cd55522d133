/* Moving tokens to their experts' rows and back. Both go by token, so neither needs atomics. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

static PT_DEVICE bf16 *copy_of(const pt_dispatch &op, int64_t row, int j)
{
    return at(op.copies, *at<int32_t>(op.slots, row, j));
}

static PT_DEVICE float weight_of(const pt_dispatch &op, int64_t row, int j)
{
    return op.weights.data ? *at<float>(op.weights, row, j) : 1;
}

static __global__ void scatter_kernel(pt_dispatch op)
{
    for_each_vector(op.tokens, [&](int64_t row, int64_t col) {
        const vector token = load(at(op.tokens, row, col));
        for (int j = 0; j < op.slots.cols; j++)
            store(copy_of(op, row, j) + col, weight_of(op, row, j) * token);
    });
}

void pt_gpu_scatter(pt_device *device, const pt_dispatch *op)
{
    run(device, "scatter", kernel<scatter_kernel>, per_vector(device, op->tokens), *op);
}

static __global__ void combine_kernel(pt_dispatch op)
{
    for_each_vector(op.tokens, [&](int64_t row, int64_t col) {
        vector sum = {};
        for (int j = 0; j < op.slots.cols; j++)
            sum = sum + weight_of(op, row, j) * load(copy_of(op, row, j) + col);
        store(at(op.tokens, row, col), sum);
    });
}

void pt_gpu_combine(pt_device *device, const pt_dispatch *op)
{
    run(device, "combine", kernel<combine_kernel>, per_vector(device, op->tokens), *op);
}

static __global__ void combine_backward_kernel(pt_dispatch op)
{
    for_each_row(op.tokens.rows, [&](int64_t row) {
        for (int j = 0; j < op.slots.cols; j++) {
            const bf16 *token = at(op.tokens, row), *copy = copy_of(op, row, j);
            float dot = 0;
            for_each_column(0, op.tokens.cols,
                            [&](int col) { dot += sum_of(load(token + col) * load(copy + col)); });
            dot = block_reduce(dot, plus());
            if (thread_index() == 0)
                *at<float>(op.weights, row, j) = dot;
        }
    });
}

void pt_gpu_combine_backward(pt_device *device, const pt_dispatch *op)
{
    run(device, "combine_backward", kernel<combine_backward_kernel>,
        per_row(device, op->tokens.rows, threads_for(op->tokens.cols / VECTOR, 4)), *op);
}
