/*
 * Cross-entropy over a slice of the vocabulary, with a block for each row. One pass reads the
 * logits for their statistics; once the ranks have shared those, a second writes the gradient over
 * them. The probabilities are never stored.
 */
#include <float.h>

#include "kernels/gpu/grid.cuh"

using namespace pt;

constexpr int ROW_THREADS = 512; /* at most */

/*
 * Calls f(col, logits) for this thread's share of a row's first `cols`. The padding, which may hold
 * anything, becomes -infinity.
 */
template <typename F>
static PT_DEVICE void for_each_logit(const pt_logits &logits, int64_t row, int cols, F f)
{
    const bf16 *values = at(logits.values, row);
    stream(
        thread_index() * VECTOR, cols, block_threads() * VECTOR,
        [&](int col) { return load_packed(values + col); },
        [&](int col, uint4 packed) {
            vector x = unpack(packed);
            if (col + VECTOR > logits.valid)
                x = generate([&](int i) { return col + i < logits.valid ? x[i] : -INFINITY; });
            f(col, x);
        });
}

/* The target's column, or -1 if it is in another slice. */
static PT_DEVICE int target_column(const pt_logits &logits, int64_t row)
{
    const int64_t col = (int64_t)*at<int32_t>(logits.targets, 0, row) - logits.first_id;
    return col >= 0 && col < logits.valid ? (int)col : -1;
}

static shape per_logit_row(const pt_device *device, const pt_logits &logits)
{
    return per_row(device, logits.values.rows,
                   threads_for(logits.values.cols / VECTOR, 8, ROW_THREADS));
}

static __global__ void __launch_bounds__(ROW_THREADS) logit_stats_kernel(pt_logit_stats op)
{
    for_each_row(op.logits.values.rows, [&](int64_t row) {
        /* The sum of exp(x - top) so far. `top` starts finite, so x - top is never inf - inf. */
        float top = -FLT_MAX, sum = 0;
        for_each_logit(op.logits, row, op.logits.valid, [&](int, const vector &x) {
            const float before = top;
            PT_UNROLL
            for (int i = 0; i < VECTOR; i++)
                top = fmaxf(top, x[i]);
            sum = sum * fast_exp(before - top) +
                  sum_of(generate([&](int i) { return fast_exp(x[i] - top); }));
        });
        const float row_top = block_reduce(top, maximum());
        sum = block_reduce(sum * fast_exp(top - row_top), plus());

        if (thread_index() == 0) {
            const int target = target_column(op.logits, row);
            float *stats = at<float>(op.stats, row);
            stats[0] = row_top + logf(sum);
            stats[1] = target >= 0 ? to_float(*at(op.logits.values, row, target)) : 0;
        }
    });
}

void pt_gpu_logit_stats(pt_device *device, const pt_logit_stats *op)
{
    run(device, "logit_stats", kernel<logit_stats_kernel>, per_logit_row(device, op->logits), *op);
}

/* The log-sum-exp of the whole row, and its target's logit. */
static PT_DEVICE float2 merge_slices(const pt_tensor &stats, int64_t row, int64_t rows)
{
    float top = -FLT_MAX, sum = 0, target = 0;
    for (int64_t slice = row; slice < stats.rows; slice += rows)
        top = fmaxf(top, *at<float>(stats, slice));
    for (int64_t slice = row; slice < stats.rows; slice += rows) {
        sum += fast_exp(*at<float>(stats, slice, 0) - top);
        target += *at<float>(stats, slice, 1);
    }
    return {top + logf(sum), target};
}

static __global__ void __launch_bounds__(ROW_THREADS) cross_entropy_kernel(pt_cross_entropy op)
{
    const pt_tensor &values = op.logits.values;
    for_each_row(values.rows, [&](int64_t row) {
        const float2 whole = merge_slices(op.stats, row, values.rows);
        const float lse = whole.x;
        const bool ignored = *at<int32_t>(op.logits.targets, 0, row) == PT_IGNORED_TARGET;
        const float scale = ignored ? 0 : op.scale;
        if (thread_index() == 0)
            *at<float>(op.losses, 0, row) = ignored ? 0 : lse - whole.y;

        const int target = target_column(op.logits, row);
        for_each_logit(op.logits, row, (int)values.cols, [&](int col, const vector &x) {
            vector gradient = generate([&](int i) { return fast_exp(x[i] - lse); });
            /* Testing every element would take as many instructions as the arithmetic. */
            if (col + VECTOR > op.logits.valid || (unsigned)(target - col) < VECTOR)
                gradient = generate([&](int i) {
                    const float p = col + i < op.logits.valid ? gradient[i] : 0;
                    return col + i == target ? p - 1 : p;
                });
            store(at(values, row, col), scale * gradient);
        });
    });
}

void pt_gpu_cross_entropy(pt_device *device, const pt_cross_entropy *op)
{
    run(device, "cross_entropy", kernel<cross_entropy_kernel>, per_logit_row(device, op->logits),
        *op);
}
