/* Matmuls: each thread has BLAS compute one block of the result. */
#include <cblas.h>
#include <limits.h>

#include "kernels/cpu/operations.h"

enum {
    BLOCK_MULTIPLE = 16,   /* keeps BLAS on its full-width kernels, and threads off shared lines */
    TERMS_PER_WORK = 16,   /* multiply-adds in the time that a simple loop takes per element */
    GROUPS_PER_THREAD = 4, /* at least, for threads that take whole groups to end together */
};

/* BLAS checks the stride even of a matrix with one row or none. */
static int leading(struct pt_tensor tensor)
{
    return (int)pt_max(1, tensor.rows > 1 ? tensor.stride : tensor.cols);
}

static void call_blas(const struct pt_matmul *op)
{
    cblas_sgemm(CblasRowMajor, op->transpose_a ? CblasTrans : CblasNoTrans,
                op->transpose_b ? CblasTrans : CblasNoTrans, (int)op->out.rows, (int)op->out.cols,
                (int)pt_matmul_depth(op), 1, op->a.data, leading(op->a), op->b.data, leading(op->b),
                op->accumulate ? 1 : 0, op->out.data, leading(op->out));
}

struct blocks {
    const struct pt_matmul *op;
    int64_t height, width;
};

/* Each thread packs height + width vectors of the operands, so the squarest blocks are best. */
static struct blocks cut(const struct pt_matmul *op, int team)
{
    struct blocks best = {op, op->out.rows, op->out.cols};
    for (int down = 1; down <= team; down++) {
        int64_t height = pt_round_up(pt_ceil_div(op->out.rows, down), BLOCK_MULTIPLE);
        int64_t width = pt_round_up(pt_ceil_div(op->out.cols, team / down), BLOCK_MULTIPLE);
        if (team % down == 0 && height + width < best.height + best.width)
            best = (struct blocks){op, height, width};
    }
    return best;
}

PT_INLINE void add_bias(const struct pt_matmul *op, int64_t first_col)
{
    for (int64_t row = 0; op->bias.data && row < op->out.rows; row++)
        pt_add_scaled(pt_row(op->out, row), pt_row(op->bias, 0) + first_col, 1, op->out.cols);
}

PT_LOOP(multiply_block, const struct blocks *blocks, int64_t item)
{
    struct pt_matmul op = *blocks->op;
    int64_t across = pt_ceil_div(op.out.cols, blocks->width);
    int64_t top = item / across * blocks->height, left = item % across * blocks->width;
    int64_t rows = pt_min(blocks->height, op.out.rows - top);
    int64_t cols = pt_min(blocks->width, op.out.cols - left);
    op.out = pt_cols(pt_rows(op.out, top, rows), left, cols);
    op.a = op.transpose_a ? pt_cols(op.a, top, rows) : pt_rows(op.a, top, rows);
    op.b = op.transpose_b ? pt_rows(op.b, left, cols) : pt_cols(op.b, left, cols);
    call_blas(&op);
    add_bias(&op, left);
}

static bool fits_blas(struct pt_tensor tensor)
{
    return tensor.rows <= INT_MAX && tensor.cols <= INT_MAX &&
           (tensor.rows <= 1 || tensor.stride <= INT_MAX);
}

void pt_cpu_matmul(struct pt_device *device, const struct pt_matmul *op)
{
    if (pt_tensor_count(op->out) == 0)
        return;
    if (!fits_blas(op->out) || !fits_blas(op->a) || !fits_blas(op->b)) {
        pt_cpu_fail(device, "a matrix has more than BLAS's %d rows or columns; lower mbs", INT_MAX);
        return;
    }
    int64_t work = pt_tensor_count(op->out) * pt_matmul_depth(op) / TERMS_PER_WORK;
    struct blocks blocks = cut(op, pt_cpu_team(device, work));
    int64_t count =
        pt_ceil_div(op->out.rows, blocks.height) * pt_ceil_div(op->out.cols, blocks.width);
    pt_cpu_for(device, count, pt_ceil_div(work, count), multiply_block, &blocks);
}

struct small_groups {
    const struct pt_grouped_matmul *op;
    int64_t most_rows;
};

static int64_t rows_of(const struct pt_grouped_matmul *op, int64_t group)
{
    return pt_int_row(op->ends, 0)[group] - pt_int_row(op->starts, 0)[group];
}

static struct pt_matmul matmul_of(const struct pt_grouped_matmul *op, int64_t group)
{
    return pt_matmul_of_group(op, (int)group, pt_int_row(op->starts, 0)[group], rows_of(op, group));
}

PT_LOOP(multiply_small_group, const struct small_groups *small, int64_t group)
{
    if (rows_of(small->op, group) == 0 || rows_of(small->op, group) > small->most_rows)
        return;
    struct pt_matmul matmul = matmul_of(small->op, group);
    call_blas(&matmul);
    add_bias(&matmul, 0);
}

/* A thread takes a small group whole, so that its operands are packed once. All share a large one.
 */
void pt_cpu_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op)
{
    int64_t groups = op->starts.cols, work = op->rows * op->x.cols * op->y.cols / TERMS_PER_WORK;
    struct small_groups small = {op, 0};
    if (work > 0 && fits_blas(op->x) && fits_blas(op->y) && fits_blas(op->weights)) {
        small.most_rows = op->rows / pt_cpu_team(device, work) / GROUPS_PER_THREAD;
        pt_cpu_for(device, groups, pt_ceil_div(work, groups), multiply_small_group, &small);
    }
    for (int64_t group = 0; group < groups && !pt_cpu_failed(device); group++) {
        struct pt_matmul matmul = matmul_of(op, group);
        if (rows_of(op, group) > small.most_rows)
            pt_cpu_matmul(device, &matmul);
        if (rows_of(op, group) > 0 && op->pass == PT_GROUPED_WEIGHTS && op->bias.data)
            pt_cpu_sum_rows(device, pt_rows(op->bias, group, 1), matmul.a);
    }
}
