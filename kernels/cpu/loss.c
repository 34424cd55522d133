/* Cross-entropy over a vocabulary that is sliced among ranks. */
#include "kernels/cpu/operations.h"

/* The column of the row's target, or -1 if another slice has it. */
static int64_t target_column(const struct pt_logits *logits, int64_t row)
{
    int64_t column = (int64_t)pt_int_row(logits->targets, 0)[row] - logits->first_id;
    return column >= 0 && column < logits->valid ? column : -1;
}

/* Each lane adds a few terms in fp32, which is twice as wide, before they go to the double. */
PT_INLINE double sum_of_exponentials(const float *x, int64_t count, float shift)
{
    double sum = 0;
    for (int64_t first = 0; first < count;) {
        float lanes[PT_LANES] = {0};
        for (int term = 0; term < 16 && first < count; term++, first += PT_LANES) {
            int64_t width = pt_min(PT_LANES, count - first);
#pragma omp simd
            for (int64_t i = 0; i < width; i++)
                lanes[i] += pt_exp(x[first + i] - shift);
        }
        sum += pt_total(lanes, PT_LANES);
    }
    return sum;
}

PT_LOOP(stats_row, const struct pt_logit_stats *op, int64_t row)
{
    const float *x = pt_row(op->logits.values, row);
    int64_t valid = op->logits.valid, target = target_column(&op->logits, row);
    float shift = pt_shift_for(pt_largest(x, valid));
    double sum = sum_of_exponentials(x, valid, shift);
    pt_row(op->stats, row)[0] = (float)(shift + log(sum));
    pt_row(op->stats, row)[1] = target < 0 ? 0 : x[target];
}

void pt_cpu_logit_stats(struct pt_device *device, const struct pt_logit_stats *op)
{
    pt_cpu_for(device, op->logits.values.rows, 2 * op->logits.values.cols, stats_row, op);
}

struct merged_stats {
    double lse, target;
};

static struct merged_stats merge_slices(const struct pt_cross_entropy *op, int64_t row)
{
    int64_t rows = op->logits.values.rows;
    double largest = -INFINITY, sum = 0, target = 0;
    for (int64_t at = row; at < op->stats.rows; at += rows)
        largest = fmax(largest, pt_row(op->stats, at)[0]);
    for (int64_t at = row; at < op->stats.rows; at += rows) {
        sum += exp(pt_row(op->stats, at)[0] - largest);
        target += pt_row(op->stats, at)[1];
    }
    return (struct merged_stats){largest + log(sum), target};
}

PT_LOOP(cross_entropy_row, const struct pt_cross_entropy *op, int64_t row)
{
    if (pt_int_row(op->logits.targets, 0)[row] == PT_IGNORED_TARGET) {
        pt_row(op->losses, 0)[row] = 0;
        pt_clear(pt_row(op->logits.values, row), op->logits.values.cols);
        return;
    }
    struct merged_stats whole = merge_slices(op, row);
    pt_row(op->losses, 0)[row] = (float)(whole.lse - whole.target);

    float *x = pt_row(op->logits.values, row), lse = (float)whole.lse, scale = op->scale;
    int64_t valid = op->logits.valid, target = target_column(&op->logits, row);
#pragma omp simd
    for (int64_t i = 0; i < valid; i++)
        x[i] = scale * pt_exp(x[i] - lse);
    if (target >= 0)
        x[target] -= scale;
    pt_clear(x + valid, op->logits.values.cols - valid);
}

void pt_cpu_cross_entropy(struct pt_device *device, const struct pt_cross_entropy *op)
{
    pt_cpu_for(device, op->logits.values.rows, 2 * op->logits.values.cols, cross_entropy_row, op);
}
