/* Rotary position embedding, alone and after an RMS norm of each head. */
#include "kernels/cpu/operations.h"

/* Pair i is a[i * step] and b[i * step]. */
PT_INLINE void rotate(float *a, float *b, int64_t step, const float *cosines, int64_t pairs,
                      float sign)
{
#pragma omp simd
    for (int64_t i = 0; i < pairs; i++) {
        float x = a[i * step], y = b[i * step], sine = sign * cosines[pairs + i];
        a[i * step] = x * cosines[i] - y * sine;
        b[i * step] = y * cosines[i] + x * sine;
    }
}

PT_LOOP(rotate_row, const struct pt_rope *op, int64_t row)
{
    int64_t half = op->table.cols / 2, head_dim = op->head_dim ? op->head_dim : op->table.cols;
    int64_t position =
        op->positions.data ? pt_int_row(op->positions, 0)[row] : row % op->table.rows;
    const float *cosines = pt_row(op->table, position);
    float sign = op->inverse ? -1 : 1;
    for (int64_t first = op->first; first < op->x.cols; first += head_dim) {
        float *x = pt_row(op->x, row) + first;
        if (op->interleaved)
            rotate(x, x + 1, 2, cosines, half, sign);
        else
            rotate(x, x + half, 1, cosines, half, sign);
    }
}

void pt_cpu_rope(struct pt_device *device, const struct pt_rope *op)
{
    pt_cpu_for(device, op->x.rows, op->x.cols, rotate_row, op);
}

/* The rows are summed in a fixed number of parts, so that the threads do not change the result. */
enum { PARTS = 32 };

PT_INLINE float rstd_of(const struct pt_qk_norm *op, const float *head)
{
    int64_t size = op->weight.cols;
    return (float)(1 / sqrt(pt_dot(head, head, size) / (double)size + op->epsilon));
}

PT_LOOP(norm_heads, const struct pt_qk_norm *op, int64_t row)
{
    const float *weight = pt_row(op->weight, 0), center = op->zero_centered;
    int64_t size = op->weight.cols;
    memcpy(pt_row(op->saved, row), pt_row(op->x, row), (size_t)op->x.cols * sizeof(float));
    for (int64_t first = 0; first < op->x.cols; first += size) {
        float *head = pt_row(op->x, row) + first, rstd = rstd_of(op, head);
#pragma omp simd
        for (int64_t i = 0; i < size; i++)
            head[i] = head[i] * rstd * (center + weight[i]);
    }
}

static void rotate_heads(struct pt_device *device, const struct pt_qk_norm *op, bool inverse)
{
    if (op->table.data)
        pt_cpu_rope(device,
                    &(struct pt_rope){op->x, op->table, inverse, .positions = op->positions});
}

void pt_cpu_qk_norm(struct pt_device *device, const struct pt_qk_norm *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, norm_heads, op);
    rotate_heads(device, op, false);
}

/* One strip of dweight's columns. */
struct weight_sums {
    const struct pt_qk_norm *op;
    int64_t first, count;
    double (*parts)[PT_STRIP];
};

PT_LOOP(sum_part, const struct weight_sums *sums, int64_t part)
{
    const struct pt_qk_norm *op = sums->op;
    double *totals = sums->parts[part];
    for (int64_t row = op->x.rows * part / PARTS; row < op->x.rows * (part + 1) / PARTS; row++)
        for (int64_t head = 0; head < op->x.cols; head += op->weight.cols) {
            const float *x = pt_row(op->saved, row) + head, *dout = pt_row(op->x, row) + head;
            float rstd = rstd_of(op, x);
#pragma omp simd
            for (int64_t i = 0; i < sums->count; i++)
                totals[i] += dout[sums->first + i] * (x[sums->first + i] * rstd);
        }
}

static void add_to_dweight(struct pt_device *device, const struct pt_qk_norm_backward *op,
                           int64_t first)
{
    double parts[PARTS][PT_STRIP] = {0};
    struct weight_sums sums = {&op->forward, first, pt_min(PT_STRIP, op->dweight.cols - first),
                               parts};
    pt_cpu_for(device, PARTS, 2 * pt_tensor_count(op->forward.x) / PARTS, sum_part, &sums);
    for (int part = 1; part < PARTS; part++)
        for (int64_t i = 0; i < sums.count; i++)
            parts[0][i] += parts[part][i];
    pt_strip_finish(pt_row(op->dweight, 0) + first, parts[0], sums.count);
}

/* With g = dout * weight and n = x * rstd: dx = rstd * (g - n * mean(g n)). */
PT_LOOP(dx_heads, const struct pt_qk_norm *op, int64_t row)
{
    const float *weight = pt_row(op->weight, 0), center = op->zero_centered;
    int64_t size = op->weight.cols;
    for (int64_t first = 0; first < op->x.cols; first += size) {
        const float *x = pt_row(op->saved, row) + first;
        float *g = pt_row(op->x, row) + first, rstd = rstd_of(op, x);
#pragma omp simd
        for (int64_t i = 0; i < size; i++)
            g[i] *= center + weight[i];
        float slope = (float)(pt_dot(g, x, size) / (double)size) * rstd * rstd;
#pragma omp simd
        for (int64_t i = 0; i < size; i++)
            g[i] = rstd * (g[i] - x[i] * slope);
    }
}

void pt_cpu_qk_norm_backward(struct pt_device *device, const struct pt_qk_norm_backward *op)
{
    const struct pt_qk_norm *forward = &op->forward;
    rotate_heads(device, forward, true);
    for (int64_t first = 0; first < op->dweight.cols; first += PT_STRIP)
        add_to_dweight(device, op, first);
    pt_cpu_for(device, forward->x.rows, 3 * forward->x.cols, dx_heads, forward);
}
