/* Filling, copying, adding, scaling, dropout and summing. */
#include "kernels/cpu/operations.h"
#include "kernels/dropout.h"

/* Rows are cut into pieces, since a whole bucket of parameters can be a single row. */
enum { PIECE = 1 << 14, SUM_PARTS = 256 };

struct row_piece {
    int64_t row, first, count;
};

PT_INLINE struct row_piece piece_of(struct pt_tensor tensor, int64_t item)
{
    int64_t per_row = pt_ceil_div(tensor.cols, PIECE), first = item % per_row * PIECE;
    return (struct row_piece){item / per_row, first, pt_min(PIECE, tensor.cols - first)};
}

PT_INLINE float *start_of(struct pt_tensor tensor, struct row_piece piece)
{
    return pt_row(tensor, piece.row) + piece.first;
}

static void for_pieces(struct pt_device *device, struct pt_tensor out, const pt_loop body,
                       const void *operation)
{
    pt_cpu_for(device, out.rows * pt_ceil_div(out.cols, PIECE), pt_min(out.cols, PIECE), body,
               operation);
}

struct fill {
    struct pt_tensor out;
    float value;
};

PT_LOOP(fill_piece, const struct fill *op, int64_t item)
{
    struct row_piece piece = piece_of(op->out, item);
    float *out = start_of(op->out, piece), value = op->value;
#pragma omp simd
    for (int64_t i = 0; i < piece.count; i++)
        out[i] = value;
}

void pt_cpu_fill(struct pt_device *device, struct pt_tensor out, float value)
{
    for_pieces(device, out, fill_piece, &(struct fill){out, value});
}

struct unary {
    struct pt_tensor out, x;
};

PT_LOOP(copy_piece, const struct unary *op, int64_t item)
{
    struct row_piece piece = piece_of(op->out, item);
    memcpy(start_of(op->out, piece), start_of(op->x, piece), (size_t)piece.count * sizeof(float));
}

void pt_cpu_copy(struct pt_device *device, struct pt_tensor out, struct pt_tensor x)
{
    for_pieces(device, out, copy_piece, &(struct unary){out, x});
}

PT_LOOP(add_piece, const struct pt_add *op, int64_t item)
{
    struct row_piece piece = piece_of(op->out, item);
    const float *a = start_of(op->a, piece), *b = start_of(op->b, piece);
    float *out = start_of(op->out, piece);
#pragma omp simd
    for (int64_t i = 0; i < piece.count; i++)
        out[i] = a[i] + b[i];
}

void pt_cpu_add(struct pt_device *device, const struct pt_add *op)
{
    for_pieces(device, op->out, add_piece, op);
}

PT_LOOP(scale_piece, const struct pt_scale *op, int64_t item)
{
    struct row_piece piece = piece_of(op->out, item);
    pt_scale_row(start_of(op->out, piece), start_of(op->x, piece), op->factor, piece.count);
}

void pt_cpu_scale(struct pt_device *device, const struct pt_scale *op)
{
    for_pieces(device, op->out, scale_piece, op);
}

PT_LOOP(dropout_row, const struct pt_dropout *op, int64_t row)
{
    int64_t token = op->first_row + row;
    uint32_t seed = pt_dropout_row_seed(
        op->mask, pt_dropout_head_seed(op->mask, token / op->length, 0), (int)(token % op->length));
    struct pt_dropout_rate rate = pt_dropout_rate_of(op->mask.probability);
    const float *x = pt_row(op->x, row);
    float *out = pt_row(op->out, row);
    int cols = (int)op->x.cols;
#pragma omp simd
    for (int i = 0; i < cols; i++)
        out[i] = x[i] * pt_dropout_factor(rate, seed, i);
}

void pt_cpu_dropout(struct pt_device *device, const struct pt_dropout *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, dropout_row, op);
}

/* The parts depend on the length alone, so the sum does not depend on the number of threads. */
struct partial_sums {
    const struct pt_sum *op;
    int64_t part_size;
    double *parts;
};

PT_LOOP(sum_part, const struct partial_sums *sums, int64_t part)
{
    int64_t first = part * sums->part_size;
    int64_t count = pt_min(sums->part_size, pt_tensor_count(sums->op->x) - first);
    const float *x = pt_row(sums->op->x, 0) + first;
    sums->parts[part] = sums->op->squares ? pt_dot(x, x, count) : pt_total(x, count);
}

void pt_cpu_sum(struct pt_device *device, const struct pt_sum *op)
{
    double parts[SUM_PARTS] = {0};
    int64_t count = pt_tensor_count(op->x), size = pt_max(PIECE, pt_ceil_div(count, SUM_PARTS));
    pt_cpu_for(device, pt_ceil_div(count, size), size, sum_part,
               &(struct partial_sums){op, size, parts});
    double total = *pt_row(op->total, 0);
    for (int part = 0; part < SUM_PARTS; part++)
        total += parts[part];
    *pt_row(op->total, 0) = (float)total;
}

PT_LOOP(sum_strip, const struct unary *op, int64_t strip)
{
    int64_t first = strip * PT_STRIP, count = pt_min(PT_STRIP, op->x.cols - first);
    double totals[PT_STRIP] = {0};
    for (int64_t row = 0; row < op->x.rows; row++)
        pt_strip_add(totals, pt_row(op->x, row) + first, count);
    pt_strip_finish(pt_row(op->out, 0) + first, totals, count);
}

void pt_cpu_sum_rows(struct pt_device *device, struct pt_tensor out, struct pt_tensor x)
{
    pt_cpu_for(device, pt_ceil_div(x.cols, PT_STRIP), x.rows * PT_STRIP, sum_strip,
               &(struct unary){out, x});
}

PT_INLINE double weighted_dot(const float *a, const float *b, const float *weight, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i] * weight[i];
    return sum;
}

PT_LOOP(dot_row, const struct pt_row_dots *op, int64_t row)
{
    const float *a = pt_row(op->a, row), *b = pt_row(op->b, row), *weight = op->weight.data;
    double dot = weight ? weighted_dot(a, b, weight, op->a.cols) : pt_dot(a, b, op->a.cols);
    *pt_row(op->out, row) = (float)(op->factor * dot);
}

void pt_cpu_row_dots(struct pt_device *device, const struct pt_row_dots *op)
{
    pt_cpu_for(device, op->a.rows, op->a.cols, dot_row, op);
}
