/* Cases for the element-wise operations, sums, matmuls and the optimizer. */
#include <math.h>

#include "worker/tools/selftest/case.h"

enum {
    FP32_OUT = 1 << 0,
    FP32_IN = 1 << 1,
    BIAS = 1 << 2,
    INTO_A = 1 << 3,
    INTO_B = 1 << 4,
    SQUARES = 1 << 5,
    TRANSPOSE_A = 1 << 6,
    TRANSPOSE_B = 1 << 7,
    ACCUMULATE = 1 << 8,
    WEIGHTED = 1 << 9,
};

static const struct {
    int rows, cols;
} matrices[] = {{0, 8}, {1, 8}, {3, 264}, {67, 72}, {515, 16}, {2, 16392}, {8704, 1024}};

static const int lengths[] = {0, 1, 7, 1025, 70001};

static enum pt_dtype fp32_if(int flag)
{
    return flag ? PT_FP32 : PT_NO_DTYPE;
}

static void fill(struct pt_case *t)
{
    float value = t->shape == 2 ? -INFINITY : 0.3F;
    struct pt_tensor out =
        PT_OPERAND(t, PT_WRITTEN, "out", lengths[t->shape], 3, .type = fp32_if(t->mode & FP32_OUT),
                   .dense = true, .packed = true, .tolerance.exact = true);
    PT_CALL(t, fill, out, value);
}

enum { TABLE = 64 };

static void copy_table(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows;
    PT_CALL(
        t, copy,
        PT_OPERAND(t, PT_WRITTEN, "out", rows, 3, .type = PT_INT32, .dense = true, .packed = true),
        PT_OPERAND(t, PT_READ, "x", rows, 3, .type = PT_INT32, .dense = true, .packed = true,
                   .spread = 1000));
}

static void copy(struct pt_case *t)
{
    if (t->mode == TABLE) {
        copy_table(t);
        return;
    }
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_tensor out = PT_OPERAND(t, PT_WRITTEN, "out", rows, cols,
                                      .type = fp32_if(t->mode & FP32_OUT), .tolerance.exact = true);
    struct pt_tensor x =
        PT_OPERAND(t, PT_READ, "x", rows, cols, .type = fp32_if(t->mode & FP32_IN));
    PT_CALL(t, copy, out, x);
}

static void add(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    enum pt_dtype type = fp32_if(t->mode & FP32_OUT);
    struct pt_add op = {0};
    op.out = PT_OPERAND(t, t->mode & (INTO_A | INTO_B) ? PT_UPDATED : PT_WRITTEN, "out", rows, cols,
                        .type = type, .tolerance.absolute = PT_NOISE);
    op.a = t->mode & INTO_A ? op.out : PT_OPERAND(t, PT_READ, "a", rows, cols, .type = type);
    op.b = t->mode & INTO_B ? op.out : PT_OPERAND(t, PT_READ, "b", rows, cols, .type = type);
    PT_CALL(t, add, &op);
}

static void scale(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_scale op = {.factor = -0.3F};
    op.out = PT_OPERAND(t, t->mode & INTO_A ? PT_UPDATED : PT_WRITTEN, "out", rows, cols,
                        .tolerance.exact = true);
    op.x = t->mode & INTO_A ? op.out : PT_OPERAND(t, PT_READ, "x", rows, cols);
    PT_CALL(t, scale, &op);
}

/* Every term is at least 1/4, and the sum of the longest is allowed 1/6: each term counts. */
static void sum(struct pt_case *t)
{
    struct pt_sum op = {.squares = t->mode & SQUARES};
    op.total = PT_OPERAND(t, PT_UPDATED, "total", 1, 1, .type = PT_FP32, .packed = true,
                          .center = 2, .tolerance.relative = 2 * PT_NOISE);
    op.x = PT_OPERAND(t, PT_READ, "x", lengths[t->shape], 1, .type = PT_FP32, .dense = true,
                      .packed = true, .center = 1, .spread = 0.5F);
    PT_CALL(t, sum, &op);
}

static void sum_rows(struct pt_case *t)
{
    int rows = matrices[t->shape].rows;
    int64_t cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_tensor total = PT_OPERAND(t, PT_UPDATED, "total", 1, cols, .type = PT_FP32,
                                        .tolerance.absolute = PT_NOISE * rows);
    struct pt_tensor x = PT_OPERAND(t, PT_READ, "x", rows, cols);
    PT_CALL(t, sum_rows, total, x);
}

static void row_dots(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_row_dots op = {.factor = 3.0F / (float)cols};
    op.out = PT_OPERAND(t, PT_WRITTEN, "out", rows, 1, .type = PT_FP32, .packed = true,
                        .tolerance.absolute = 2 * PT_NOISE);
    op.a = PT_OPERAND(t, PT_READ, "a", rows, cols);
    op.b = t->mode & SQUARES ? op.a : PT_OPERAND(t, PT_READ, "b", rows, cols);
    if (t->mode & WEIGHTED)
        op.weight = PT_OPERAND(t, PT_READ, "weight", 1, cols);
    PT_CALL(t, row_dots, &op);
}

static const struct {
    int m, n, k;
} matmuls[] = {{0, 8, 8},      {5, 16, 0},    {1, 8, 1},         {33, 72, 41},
               {129, 136, 24}, {7, 24, 1031}, {2048, 1536, 4096}};

static void matmul(struct pt_case *t)
{
    struct pt_matmul op = {
        .transpose_a = t->mode & TRANSPOSE_A,
        .transpose_b = t->mode & TRANSPOSE_B,
        .accumulate = t->mode & ACCUMULATE || matmuls[t->shape].k == 0,
    };
    /* Whichever of m and k counts a's columns has to be aligned. */
    int64_t m = matmuls[t->shape].m, k = matmuls[t->shape].k;
    int64_t n = pt_case_width(t, matmuls[t->shape].n);
    if (op.transpose_a)
        m = pt_round_up(m, t->tested->alignment);
    else
        k = pt_round_up(k, t->tested->alignment);
    op.out = PT_OPERAND(t, op.accumulate ? PT_UPDATED : PT_WRITTEN, "out", m, n,
                        .type = fp32_if(t->mode & FP32_OUT),
                        .tolerance.absolute = PT_NOISE * (double)(k + 1));
    op.a = PT_OPERAND(t, PT_READ, "a", op.transpose_a ? k : m, op.transpose_a ? m : k);
    op.b = PT_OPERAND(t, PT_READ, "b", op.transpose_b ? n : k, op.transpose_b ? k : n);
    if (t->mode & BIAS)
        op.bias = PT_OPERAND(t, PT_READ, "bias", 1, n);
    PT_CALL(t, matmul, &op);
}

enum {
    CLIPPED,
    BELOW_CLIP,
    NO_CLIP,
    INTO_MASTER,
    INFINITE_NORM,
    NAN_NORM,
    INFINITE_LOSS,
    NAN_LOSS
};

static const int parameter_counts[] = {8, 1032, 16392, 5 << 20};

static float sum_squares(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)col, (void)draw;
    return t->mode == INFINITE_NORM ? INFINITY : t->mode == NAN_NORM ? NAN : 9;
}

static float loss(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)col, (void)draw;
    return t->mode == INFINITE_LOSS ? INFINITY : t->mode == NAN_LOSS ? NAN : 5;
}

/* Every setting is large enough for a wrong use of it to show. */
static void adamw(struct pt_case *t)
{
    int64_t n = pt_case_width(t, parameter_counts[t->shape]);
    struct pt_tolerance noise = {.exact = t->mode >= INFINITE_NORM, .absolute = PT_NOISE};
    struct pt_adamw op = {
        .clip = t->mode == NO_CLIP      ? 0.0F
                : t->mode == BELOW_CLIP ? 4.0F
                                        : 2.0F,
        .lr = 0.1F,
        .beta1 = 0.8F,
        .beta2 = 0.9F,
        .epsilon = 0.01F,
        .weight_decay = 0.3F,
        .correction1 = 0.36F,
        .correction2 = 0.19F,
    };
    op.master = PT_OPERAND(t, PT_UPDATED, "master", 1, n, .type = PT_FP32, .tolerance = noise);
    op.exp_avg = PT_OPERAND(t, PT_UPDATED, "exp_avg", 1, n, .type = PT_FP32, .tolerance = noise);
    op.exp_avg_sq = PT_OPERAND(t, PT_UPDATED, "exp_avg_sq", 1, n, .type = PT_FP32, .center = 1.25F,
                               .tolerance = noise);
    op.gradient = PT_OPERAND(t, PT_READ, "gradient", 1, n, .type = PT_FP32);
    op.sum_squares = PT_OPERAND(t, PT_READ, "sum_squares", 1, 1, .type = PT_FP32, .packed = true,
                                .value = sum_squares);
    op.loss = PT_OPERAND(t, PT_READ, "loss", 1, 1, .type = PT_FP32, .packed = true, .value = loss);
    op.weights = t->mode == INTO_MASTER
                     ? op.master
                     : PT_OPERAND(t, PT_WRITTEN, "weights", 1, n, .tolerance = noise);
    PT_CALL(t, adamw, &op);
}

const struct pt_suite pt_fill_suite = {fill, PT_COUNT(lengths),
                                       .modes = {{"compute type", 0}, {"fp32", FP32_OUT}}};
const struct pt_suite pt_copy_suite = {copy, PT_COUNT(matrices), .large_shapes = 1,
                                       .modes = {{"compute type", 0},
                                                 {"to fp32", FP32_OUT},
                                                 {"from fp32", FP32_IN},
                                                 {"int32", TABLE},
                                                 {"fp32", FP32_IN | FP32_OUT}}};
const struct pt_suite pt_add_suite = {add, PT_COUNT(matrices), .large_shapes = 1,
                                      .modes = {{"plain", 0},
                                                {"into a", INTO_A},
                                                {"into b", INTO_B},
                                                {"fp32", FP32_OUT},
                                                {"fp32, into a", FP32_OUT | INTO_A}}};
const struct pt_suite pt_scale_suite = {scale, PT_COUNT(matrices), .large_shapes = 1,
                                        .modes = {{"plain", 0}, {"in place", INTO_A}}};
const struct pt_suite pt_row_dots_suite = {row_dots, PT_COUNT(matrices), .large_shapes = 1,
                                           .modes = {{"squares", SQUARES}, {"weighted", WEIGHTED}}};
const struct pt_suite pt_sum_suite = {sum, PT_COUNT(lengths),
                                      .modes = {{"plain", 0}, {"squares", SQUARES}}};
const struct pt_suite pt_sum_rows_suite = {sum_rows, PT_COUNT(matrices), .large_shapes = 1,
                                           .modes = {{"plain", 0}}};
const struct pt_suite pt_matmul_suite = {
    matmul, PT_COUNT(matmuls), .short_shapes = {3}, .large_shapes = 1,
    .modes = {{"a b", 0},
              {"a b, bias", BIAS},
              {"a b, accumulate", ACCUMULATE},
              {"a b, fp32", FP32_OUT},
              {"a b^T", TRANSPOSE_B},
              {"a b^T, bias", TRANSPOSE_B | BIAS},
              {"a b^T, bias, accumulate", TRANSPOSE_B | BIAS | ACCUMULATE},
              {"a b^T, fp32", TRANSPOSE_B | FP32_OUT},
              {"a^T b", TRANSPOSE_A},
              {"a^T b, fp32", TRANSPOSE_A | FP32_OUT},
              {"a^T b, fp32, accumulate", TRANSPOSE_A | FP32_OUT | ACCUMULATE}}};
const struct pt_suite pt_adamw_suite = {adamw, PT_COUNT(parameter_counts), .short_shapes = {1},
                                        .large_shapes = 1,
                                        .modes = {{"below the clip", BELOW_CLIP},
                                                  {"no clip", NO_CLIP},
                                                  {"into the master", INTO_MASTER},
                                                  {"infinite norm", INFINITE_NORM},
                                                  {"NaN norm", NAN_NORM},
                                                  {"infinite loss", INFINITE_LOSS},
                                                  {"NaN loss", NAN_LOSS},
                                                  {"clipped", CLIPPED}}};
