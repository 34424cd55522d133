/* Moving tokens to their experts' rows and back. Both go by token, so neither needs atomics. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* Calls f(j, slot) for each of the row's slots that is not negative. */
template <typename F>
static PT_DEVICE void for_each_copy(const pt_tensor &slots, int64_t row, F f)
{
    for (int j = 0; j < slots.cols; j++)
        if (const int slot = *at<int32_t>(slots, row, j); slot >= 0)
            f(j, slot);
}

static PT_DEVICE float weight_of(const pt_dispatch &op, int64_t row, int j)
{
    return op.weights.data ? *at<float>(op.weights, row, j) : 1;
}

static __global__ void scatter_kernel(pt_dispatch op)
{
    for_each_vector(op.tokens, [&](int64_t row, int64_t col) {
        const vector token = load(at(op.tokens, row, col));
        for_each_copy(op.slots, row, [&](int j, int slot) {
            store(at(op.copies, slot, col), weight_of(op, row, j) * token);
        });
    });
}

static __global__ void scatter_table_kernel(pt_dispatch op)
{
    for_each_item(op.tokens.rows * op.tokens.cols, [&](int64_t i) {
        const int64_t row = i / op.tokens.cols, col = i % op.tokens.cols;
        const int32_t word = *at<int32_t>(op.tokens, row, col);
        for_each_copy(op.slots, row,
                      [&](int, int slot) { *at<int32_t>(op.copies, slot, col) = word; });
    });
}

void pt_gpu_scatter(pt_device *device, const pt_dispatch *op)
{
    if (op->tokens.type == PT_BF16)
        run(device, "scatter", kernel<scatter_kernel>, per_vector(device, op->tokens), *op);
    else
        run(device, "scatter", kernel<scatter_table_kernel>,
            per_item(device, pt_tensor_count(op->tokens)), *op);
}

static __global__ void combine_kernel(pt_dispatch op)
{
    for_each_vector(op.tokens, [&](int64_t row, int64_t col) {
        vector sum = op.accumulate ? load(at(op.tokens, row, col)) : vector{};
        for_each_copy(op.slots, row, [&](int j, int slot) {
            sum = sum + weight_of(op, row, j) * load(at(op.copies, slot, col));
        });
        store(at(op.tokens, row, col), sum);
    });
}

static __global__ void combine_table_kernel(pt_dispatch op)
{
    for_each_item(op.tokens.rows * op.tokens.cols, [&](int64_t i) {
        const int64_t row = i / op.tokens.cols, col = i % op.tokens.cols;
        float sum = op.accumulate ? *at<float>(op.tokens, row, col) : 0;
        for_each_copy(op.slots, row,
                      [&](int, int slot) { sum += *at<float>(op.copies, slot, col); });
        *at<float>(op.tokens, row, col) = sum;
    });
}

void pt_gpu_combine(pt_device *device, const pt_dispatch *op)
{
    pt_gpu_check_type(device, op->tokens, "combine");
    if (op->tokens.type == PT_BF16)
        run(device, "combine", kernel<combine_kernel>, per_vector(device, op->tokens), *op);
    else
        run(device, "combine", kernel<combine_table_kernel>,
            per_item(device, pt_tensor_count(op->tokens)), *op);
}

/* This thread's share of the dot product of two rows. */
static PT_DEVICE float partial_dot(const bf16 *a, const bf16 *b, int64_t cols)
{
    float dot = 0;
    for_each_column(0, cols, [&](int col) { dot += sum_of(load(a + col) * load(b + col)); });
    return dot;
}

static __global__ void combine_backward_kernel(pt_combine_backward op)
{
    for_each_row(op.slots.rows, [&](int64_t row) {
        for (int j = 0; j < op.slots.cols; j++) {
            const int slot = *at<int32_t>(op.slots, row, j);
            float dot = 0;
            if (slot >= 0) {
                dot = partial_dot(at(op.x, slot), at(op.dx, slot), op.x.cols);
                if (op.bias.data)
                    dot += partial_dot(at(op.bias, *at<int32_t>(op.choices, row, j) - op.first),
                                       at(op.dcopies, slot), op.bias.cols);
                dot = block_reduce(dot, plus());
            }
            if (thread_index() == 0)
                *at<float>(op.dlog_weights, row, j) = dot;
        }
    });
}

void pt_gpu_combine_backward(pt_device *device, const pt_combine_backward *op)
{
    run(device, "combine_backward", kernel<combine_backward_kernel>,
        per_row(device, op->slots.rows, threads_for(op->x.cols / VECTOR, 4)), *op);
}
