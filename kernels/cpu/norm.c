/* RMS norm and layer norm, and the RMS norm of a slice of each row. */
#include "kernels/cpu/operations.h"

PT_LOOP(norm_row, const struct pt_norm *op, int64_t row)
{
    const float *x = pt_row(op->x, row), *weight = pt_row(op->weight, 0);
    float *out = pt_row(op->out, row), *stats = pt_row(op->stats, row);
    int64_t cols = op->x.cols;
    if (op->branch.data) {
        const float *branch = pt_row(op->branch, row);
        float *sum = pt_row(op->sum, row);
#pragma omp simd
        for (int64_t i = 0; i < cols; i++)
            sum[i] = x[i] + branch[i];
        x = sum;
    }

    float mean = op->kind == PT_LAYER_NORM ? (float)(pt_total(x, cols) / (double)cols) : 0;
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < cols; i++)
        squares += (double)(x[i] - mean) * (x[i] - mean);
    float rstd = (float)(1 / sqrt(squares / (double)cols + op->epsilon));

    float center = op->zero_centered;
#pragma omp simd
    for (int64_t i = 0; i < cols; i++)
        out[i] = (x[i] - mean) * rstd * (center + weight[i]);
    if (op->kind == PT_LAYER_NORM)
        pt_add_scaled(out, pt_row(op->bias, 0), 1, cols);
    stats[0] = mean;
    stats[1] = rstd;
}

void pt_cpu_norm(struct pt_device *device, const struct pt_norm *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, norm_row, op);
}

/* With n = (x - mean) * rstd: dweight sums dout * n down the rows, and dbias sums dout. */
PT_LOOP(dweight_strip, const struct pt_norm_backward *op, int64_t strip)
{
    int64_t first = strip * PT_STRIP, count = pt_min(PT_STRIP, op->x.cols - first);
    double totals[PT_STRIP] = {0};
    for (int64_t row = 0; row < op->x.rows; row++) {
        const float *x = pt_row(op->x, row) + first, *dout = pt_row(op->dout, row) + first;
        float mean = pt_row(op->stats, row)[0], rstd = pt_row(op->stats, row)[1];
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            totals[i] += dout[i] * ((x[i] - mean) * rstd);
    }
    pt_strip_finish(pt_row(op->dweight, 0) + first, totals, count);
}

/* With g = dout * weight: dx = rstd * (g - mean(g) - n * mean(g n)). RMS norm has no mean(g). */
PT_LOOP(dx_row, const struct pt_norm_backward *op, int64_t row)
{
    const float *x = pt_row(op->x, row), *dout = pt_row(op->dout, row);
    const float *weight = pt_row(op->weight, 0);
    float mean = pt_row(op->stats, row)[0], rstd = pt_row(op->stats, row)[1];
    float center = op->zero_centered;
    int64_t cols = op->x.cols;

    double sum_g = 0, sum_gn = 0;
#pragma omp simd reduction(+ : sum_g, sum_gn)
    for (int64_t i = 0; i < cols; i++) {
        sum_g += dout[i] * (center + weight[i]);
        sum_gn += dout[i] * (center + weight[i]) * ((x[i] - mean) * rstd);
    }
    float mean_g = op->kind == PT_LAYER_NORM ? (float)(sum_g / (double)cols) : 0;
    float slope = (float)(sum_gn / (double)cols) * rstd;

    float *dx = pt_row(op->dx, row);
    if (op->residual.data) {
        const float *residual = pt_row(op->residual, row);
#pragma omp simd
        for (int64_t i = 0; i < cols; i++)
            dx[i] = rstd * (dout[i] * (center + weight[i]) - mean_g - (x[i] - mean) * slope) +
                    residual[i];
    } else {
#pragma omp simd
        for (int64_t i = 0; i < cols; i++)
            dx[i] = rstd * (dout[i] * (center + weight[i]) - mean_g - (x[i] - mean) * slope);
    }
}

void pt_cpu_norm_backward(struct pt_device *device, const struct pt_norm_backward *op)
{
    /* dx comes last, since it may overwrite dout. */
    pt_cpu_for(device, pt_ceil_div(op->x.cols, PT_STRIP), op->x.rows * PT_STRIP, dweight_strip, op);
    if (op->kind == PT_LAYER_NORM)
        pt_cpu_sum_rows(device, op->dbias, op->dout);
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, dx_row, op);
}

PT_INLINE float sliced_rstd(const struct pt_sliced_norm *op, int64_t row)
{
    return (float)(1 / sqrt((double)*pt_row(op->mean_squares, row) + op->epsilon));
}

PT_LOOP(sliced_row, const struct pt_sliced_norm *op, int64_t row)
{
    const float *weight = pt_row(op->weight, 0);
    float *x = pt_row(op->x, row), *saved = pt_row(op->saved, row), rstd = sliced_rstd(op, row);
    int64_t cols = op->x.cols;
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        saved[i] = x[i];
        x[i] = x[i] * rstd * weight[i];
    }
}

void pt_cpu_sliced_norm(struct pt_device *device, const struct pt_sliced_norm *op)
{
    pt_cpu_for(device, op->x.rows, op->x.cols, sliced_row, op);
}

PT_LOOP(sliced_backward_strip, const struct pt_sliced_norm_backward *op, int64_t strip)
{
    const struct pt_sliced_norm *forward = &op->forward;
    int64_t first = strip * PT_STRIP, count = pt_min(PT_STRIP, forward->x.cols - first);
    const float *weight = pt_row(forward->weight, 0) + first;
    double totals[PT_STRIP] = {0};
    for (int64_t row = 0; row < forward->x.rows; row++) {
        const float *x = pt_row(forward->saved, row) + first;
        float *gradient = pt_row(forward->x, row) + first;
        float rstd = sliced_rstd(forward, row), slope = *pt_row(op->slopes, row) * rstd * rstd;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            totals[i] += gradient[i] * (x[i] * rstd);
            gradient[i] = rstd * (gradient[i] * weight[i] - x[i] * slope);
        }
    }
    pt_strip_finish(pt_row(op->dweight, 0) + first, totals, count);
}

void pt_cpu_sliced_norm_backward(struct pt_device *device, const struct pt_sliced_norm_backward *op)
{
    struct pt_tensor x = op->forward.x;
    pt_cpu_for(device, pt_ceil_div(x.cols, PT_STRIP), x.rows * PT_STRIP, sliced_backward_strip, op);
}
