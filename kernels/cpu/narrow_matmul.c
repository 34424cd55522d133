/* Matmuls of the narrow types, emulated: a thread widens panels of both operands for BLAS. */
#include <cblas.h>
#include <limits.h>

#include "kernels/cpu/operations.h"
#include "kernels/narrow.h"

/* Two panels take 256 KiB of a thread's stack. DEPTH is a multiple of every block. */
enum { SIDE = 256, DEPTH = 128, TERMS_PER_WORK = 16 };

PT_INLINE float scale_at(const struct pt_narrow *x, int64_t row, int64_t col)
{
    if (!x->format.block_cols)
        return *x->tensor_scale;
    int64_t index = pt_scale_index(x, row, col / x->format.block_cols);
    if (x->format.scaling == PT_FP32_SCALES)
        return ((const float *)x->scales)[index];
    uint8_t code = ((const uint8_t *)x->scales)[index];
    if (x->format.scaling == PT_E8M0_SCALES)
        return pt_e8m0_value(code);
    return pt_minifloat_value(pt_minifloat_info_of(PT_E4M3), code) * *x->tensor_scale;
}

PT_INLINE void widen_codes(struct pt_minifloat_info type, const uint8_t *bytes, int64_t count,
                           float *out)
{
    if (type.bits == 8) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            out[i] = pt_minifloat_value(type, bytes[i]);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count / 2; i++) {
        out[2 * i] = pt_minifloat_value(type, bytes[i] & 15U);
        out[2 * i + 1] = pt_minifloat_value(type, bytes[i] >> 4U);
    }
}

PT_INLINE void widen_row(const struct pt_narrow *x, int64_t row, int64_t left, int64_t count,
                         float *out)
{
    const struct pt_minifloat_info type = pt_minifloat_info_of(x->format.element);
    widen_codes(type, (const uint8_t *)x->data + (row * x->depth + left) * type.bits / 8, count,
                out);
    int64_t width = x->format.block_cols ? x->format.block_cols : count;
    for (int64_t i = 0; i < count; i += width)
        pt_scale_row(out + i, out + i, scale_at(x, row, left + i), width);
}

PT_LOOP(multiply_square, const struct pt_narrow_matmul *op, int64_t number)
{
    int64_t across = pt_ceil_div(op->out.cols, SIDE);
    int64_t top = number / across * SIDE, left = number % across * SIDE;
    int rows = (int)pt_min(SIDE, op->out.rows - top), cols = (int)pt_min(SIDE, op->out.cols - left);
    float a[SIDE][DEPTH], b[SIDE][DEPTH], *out = pt_row(op->out, top) + left;
    for (int64_t first = 0; first < op->a.depth; first += DEPTH) {
        int depth = (int)pt_min(DEPTH, op->a.depth - first);
        for (int r = 0; r < rows; r++)
            widen_row(&op->a, top + r, first, depth, a[r]);
        for (int c = 0; c < cols; c++)
            widen_row(&op->b, left + c, first, depth, b[c]);
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, cols, depth, 1, a[0], DEPTH,
                    b[0], DEPTH, first || op->accumulate ? 1 : 0, out,
                    rows > 1 ? (int)op->out.stride : cols);
    }
    for (int r = 0; op->bias.data && r < rows; r++)
        pt_add_scaled(out + r * op->out.stride, pt_row(op->bias, 0) + left, 1, cols);
}

void pt_cpu_narrow_matmul(struct pt_device *device, const struct pt_narrow_matmul *op)
{
    if (op->out.stride > INT_MAX) {
        pt_cpu_fail(device, "a matrix has more than BLAS's %d columns", INT_MAX);
        return;
    }
    int64_t squares = pt_ceil_div(op->out.rows, SIDE) * pt_ceil_div(op->out.cols, SIDE);
    int64_t work = pt_tensor_count(op->out) * op->a.depth / TERMS_PER_WORK;
    pt_cpu_for(device, squares, pt_ceil_div(work, squares), multiply_square, op);
}
