/*
 * Sums of all elements, down the rows, and along them. Atomics would add in a different order on
 * every run, so large inputs take two launches instead: partial sums into the workspace, and then
 * the sum of those.
 */
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* Block b's sum is written, or added, to op.total[b]. */
static __global__ void sum_kernel(pt_sum op, bool add)
{
    const word_span<float> span(op.x);
    auto term = [&](float x) { return op.squares ? x * x : x; };
    float sum = 0;
    stream((int64_t)blockIdx.x * blockDim.x + threadIdx.x, span.words,
           (int64_t)gridDim.x * blockDim.x,
           [&](int64_t i) { return *reinterpret_cast<const float4 *>(span.word(i)); },
           [&](int64_t, float4 x) { sum += (term(x.x) + term(x.y)) + (term(x.z) + term(x.w)); });
    for_each_item(span.loose, [&](int64_t i) { sum += term(span.loose_element(i)); });

    sum = block_reduce(sum, plus());
    float *out = at<float>(op.total, 0, blockIdx.x);
    if (thread_index() == 0)
        *out = add ? *out + sum : sum;
}

void pt_gpu_sum(pt_device *device, const pt_sum *op)
{
    constexpr int SHARE = 32; /* the fewest elements that are worth a thread */
    pt_sum rest = *op;
    int64_t count = pt_tensor_count(op->x);
    if (count > (int64_t)4 * BLOCK * SHARE) {
        const shape first = per_row(device, count / BLOCK / SHARE, BLOCK);
        count = first.grid.x;
        rest.x = pt_tensor_at(device->workspace, PT_FP32, 1, count);
        rest.squares = false;
        run(device, "sum", kernel<sum_kernel>, first, pt_sum{rest.x, op->x, op->squares}, false);
    }
    if (count > 0)
        run(device, "sum", kernel<sum_kernel>, per_row(device, 1, threads_for(count, SHARE)), rest,
            true);
}

/* A block sums a strip of columns, one cache line of bf16 wide, with several rows in flight. */
constexpr int STRIP = 8; /* vectors */
constexpr int DEPTH = BLOCK / STRIP;
constexpr int BATCH = 4; /* loads that a thread issues together */

/* The sum of the rows that fall to blockIdx.y is written, or added, to that row of `out`. */
template <typename T>
static __global__ void sum_rows_kernel(pt_tensor out, pt_tensor x, bool add)
{
    const int64_t col = ((int64_t)blockIdx.x * STRIP + threadIdx.x) * VECTOR;
    const int64_t step = (int64_t)gridDim.y * blockDim.y;
    const int64_t rows = col < x.cols ? x.rows : 0;
    vector sum = {};
    int64_t row = (int64_t)blockIdx.y * blockDim.y + threadIdx.y;
    for (; row + (BATCH - 1) * step < rows; row += BATCH * step) {
        PT_UNROLL
        for (int i = 0; i < BATCH; i++)
            sum = sum + load(at<T>(x, row + i * step, col));
    }
    for (; row < rows; row += step)
        sum = sum + load(at<T>(x, row, col));

    vector *partial = shared_memory<vector>() + threadIdx.x;
    partial[(size_t)threadIdx.y * STRIP] = sum;
    __syncthreads();
    if (threadIdx.y != 0 || col >= x.cols)
        return;
    for (size_t y = 1; y < blockDim.y; y++)
        sum = sum + partial[y * STRIP];
    float *to = at<float>(out, blockIdx.y, col);
    store(to, add ? load(to) + sum : sum);
}

static void launch_sum_rows(pt_device *device, pt_tensor out, pt_tensor x, bool add)
{
    const int64_t depth = pt_min(DEPTH, pt_ceil_div(x.rows, BATCH));
    const shape size = {dim3(pt_ceil_div(x.cols / VECTOR, STRIP), out.rows), dim3(STRIP, depth),
                        depth * STRIP * sizeof(vector)};
    run(device, "sum_rows",
        x.type == PT_BF16 ? kernel<sum_rows_kernel<bf16>> : kernel<sum_rows_kernel<float>>, size,
        out, x, add);
}

void pt_gpu_sum_rows(pt_device *device, pt_tensor out, pt_tensor x)
{
    pt_gpu_check_type(device, x, "sum_rows");
    if (pt_tensor_count(x) == 0)
        return;
    /* Splits the rows until the blocks fill the GPU once, which takes 2 KiB for each SM. */
    const int64_t strips = pt_ceil_div(x.cols / VECTOR, STRIP);
    const int64_t parts =
        pt_min(x.rows / DEPTH / BATCH, (int64_t)device->multiprocessors * 8 / strips);
    if (x.type == PT_BF16 && parts > 1) {
        const pt_tensor partial = pt_tensor_at(device->workspace, PT_FP32, parts, x.cols);
        launch_sum_rows(device, partial, x, false);
        x = partial;
    }
    launch_sum_rows(device, out, x, true);
}

static __global__ void row_dots_kernel(pt_row_dots op)
{
    for_each_row(op.a.rows, [&](int64_t row) {
        float dot = 0;
        for_each_column(0, op.a.cols, [&](int col) {
            const vector terms = load(at(op.a, row, col)) * load(at(op.b, row, col));
            dot += sum_of(op.weight.data ? terms * load(at(op.weight, 0, col)) : terms);
        });
        dot = block_reduce(dot, plus());
        if (thread_index() == 0)
            *at<float>(op.out, row) = op.factor * dot;
    });
}

void pt_gpu_row_dots(pt_device *device, const pt_row_dots *op)
{
    run(device, "row_dots", kernel<row_dots_kernel>,
        per_row(device, op->a.rows, threads_for(op->a.cols / VECTOR, 4)), *op);
}
