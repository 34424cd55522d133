/*
 * Matmuls on matrices that are already in the cache. BLAS would copy both operands first, which
 * at the size of an attention tile costs a third as much as multiplying them.
 *
 * A block of the result stays in registers, while elements of a are broadcast against rows of b.
 * So a can be read along either of its dimensions, and nothing is packed.
 */
#include "kernels/cpu/operations.h"

/* 12 sums hide the latency of two multiply-add units, and with b and a they fit 16 registers. */
enum { MAX_ROWS = 6, MAX_VECTORS = 2 };

/* The operands of the block whose first element is `out`. */
struct matmul_block {
    float *out;
    const float *a, *b;
    int64_t out_stride, b_stride, depth;
    int64_t a_down, a_along; /* from one row of op(a) to the next, and one column */
    bool accumulate;
};

PT_INLINE struct matmul_block block_at(const struct pt_matmul *op, int64_t row, int64_t col)
{
    int64_t down = op->transpose_a ? 1 : op->a.stride, along = op->transpose_a ? op->a.stride : 1;
    return (struct matmul_block){
        .out = pt_row(op->out, row) + col,
        .a = pt_row(op->a, 0) + row * down,
        .b = pt_row(op->b, 0) + col,
        .out_stride = op->out.stride,
        .b_stride = op->b.stride,
        .depth = op->b.rows,
        .a_down = down,
        .a_along = along,
        .accumulate = op->accumulate,
    };
}

#define UNROLLED_FOR(i, count) _Pragma("GCC unroll 6") for (int64_t(i) = 0; (i) < (count); (i)++)

/*
 * Defines `name`, which computes the columns from `col` on, `vectors` * `bytes` of them at a time,
 * and returns the first that is left. It is a macro because a vector's width is part of its type.
 * The loop over k is not unrolled, since GCC then keeps some of the sums on the stack.
 */
/* clang-format off */
#define DEFINE_COLUMNS(name, bytes)                                                                \
    PT_INLINE void name##_block(struct matmul_block at, int64_t rows, int64_t vectors)                    \
    {                                                                                              \
        typedef float vector __attribute__((vector_size(bytes), aligned(4), may_alias));           \
        vector sums[MAX_ROWS][MAX_VECTORS] = {0};                                                  \
        for (int64_t k = 0; k < at.depth; k++, at.a += at.a_along, at.b += at.b_stride)            \
            UNROLLED_FOR (r, rows)                                                                 \
                UNROLLED_FOR (v, vectors)                                                          \
                    sums[r][v] += at.a[r * at.a_down] * ((const vector *)at.b)[v];                 \
        UNROLLED_FOR (r, rows)                                                                     \
            UNROLLED_FOR (v, vectors) {                                                            \
                vector *out = (vector *)(at.out + r * at.out_stride) + v;                          \
                if (at.accumulate)                                                                 \
                    sums[r][v] += *out;                                                            \
                *out = sums[r][v];                                                                 \
            }                                                                                      \
    }                                                                                              \
                                                                                                   \
    PT_INLINE int64_t name(const struct pt_matmul *op, int64_t col, int64_t vectors)               \
    {                                                                                              \
        int64_t width = vectors * (bytes) / (int64_t)sizeof(float);                                \
        for (; col + width <= op->out.cols; col += width) {                                        \
            int64_t row = 0;                                                                       \
            for (; row + MAX_ROWS <= op->out.rows; row += MAX_ROWS)                                \
                name##_block(block_at(op, row, col), MAX_ROWS, vectors);                           \
            for (; row + 4 <= op->out.rows; row += 4)                                              \
                name##_block(block_at(op, row, col), 4, vectors);                                  \
            for (; row < op->out.rows; row++)                                                      \
                name##_block(block_at(op, row, col), 1, vectors);                                  \
        }                                                                                          \
        return col;                                                                                \
    }
/* clang-format on */

DEFINE_COLUMNS(single_columns, 4)

#define DEFINE_VARIANT(name, isa, bytes, attributes)                                               \
    DEFINE_COLUMNS(columns_##isa, bytes)                                                           \
    __attribute__((attributes)) static void name##_##isa(const struct pt_matmul *op)               \
    {                                                                                              \
        int64_t col = columns_##isa(op, 0, MAX_VECTORS);                                           \
        col = columns_##isa(op, col, 1);                                                           \
        single_columns(op, col, 1);                                                                \
    }

PT_EACH_ISA(DEFINE_VARIANT, multiply)

void pt_cpu_small_matmul(enum pt_isa isa, const struct pt_matmul *op)
{
    static void (*const variants[PT_ISA_COUNT])(const struct pt_matmul *) = {
        PT_EACH_ISA(PT_VARIANT_ENTRY, multiply)};
    variants[isa](op);
}
