/* Cases for norms, activations and dropout. */
#include "worker/tools/selftest/case.h"

enum { LAYER = 1, RESIDUAL = 2, INTO_DOUT = 4, INTO_RESIDUAL = 8, BRANCH = 16, CENTERED = 32 };

static const struct {
    int rows, cols;
} matrices[] = {{0, 8}, {1, 8}, {5, 264}, {33, 72}, {261, 16}, {3, 2056}, {2, 16392}, {8704, 1024}};

/* The mean is not near 0, nor epsilon negligible, so that leaving either out shows. */
static struct pt_norm norm_operands(struct pt_case *t, enum pt_operand_role results)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_norm op = {.kind = t->mode & LAYER ? PT_LAYER_NORM : PT_RMS_NORM,
                         .epsilon = 0.02F,
                         .zero_centered = t->mode & CENTERED};
    op.x = PT_OPERAND(t, PT_READ, "x", rows, cols, .center = 1, .spread = 2);
    op.weight = PT_OPERAND(t, PT_READ, "weight", 1, cols);
    if (t->mode & LAYER)
        op.bias = PT_OPERAND(t, PT_READ, "bias", 1, cols);
    op.out = PT_OPERAND(t, results, "out", rows, cols, .tolerance.absolute = 8 * PT_NOISE);
    op.stats = PT_OPERAND(t, results, "stats", rows, 2, .type = PT_FP32, .packed = true,
                          .tolerance = {.absolute = 2 * PT_NOISE, .relative = 2 * PT_NOISE});
    return op;
}

static void norm(struct pt_case *t)
{
    struct pt_norm op = norm_operands(t, PT_WRITTEN);
    if (t->mode & BRANCH) {
        op.branch = PT_OPERAND(t, PT_READ, "branch", op.x.rows, op.x.cols);
        op.sum = PT_OPERAND(t, PT_WRITTEN, "sum", op.x.rows, op.x.cols, .tolerance.exact = true);
    }
    if (t->mode & BRANCH && t->on_reference) {
        /* What is normed is the sum as the tested backend rounds it. */
        PT_CALL(t, add, &(struct pt_add){.out = op.sum, .a = op.x, .b = op.branch});
        pt_case_round(t, "sum");
        op.x = op.sum;
        op.branch = op.sum = (struct pt_tensor){0};
    }
    PT_CALL(t, norm, &op);
}

static void norm_backward(struct pt_case *t)
{
    struct pt_norm forward = norm_operands(t, PT_READ);
    if (t->on_reference) {
        PT_CALL(t, norm, &forward);
        pt_case_freeze(t);
    }
    int64_t rows = forward.x.rows, cols = forward.x.cols;
    struct pt_tolerance column = {.absolute = 2 * PT_NOISE * (double)rows};
    struct pt_norm_backward op = {.kind = forward.kind,
                                  .x = forward.x,
                                  .stats = forward.stats,
                                  .weight = forward.weight,
                                  .zero_centered = forward.zero_centered};
    op.dx = PT_OPERAND(t, t->mode & (INTO_DOUT | INTO_RESIDUAL) ? PT_UPDATED : PT_WRITTEN, "dx",
                       rows, cols, .tolerance.absolute = 8 * PT_NOISE);
    op.dout = t->mode & INTO_DOUT ? op.dx : PT_OPERAND(t, PT_READ, "dout", rows, cols);
    if (t->mode & INTO_RESIDUAL)
        op.residual = op.dx;
    else if (t->mode & RESIDUAL)
        op.residual = PT_OPERAND(t, PT_READ, "residual", rows, cols);
    op.dweight =
        PT_OPERAND(t, PT_UPDATED, "dweight", 1, cols, .type = PT_FP32, .tolerance = column);
    if (t->mode & LAYER)
        op.dbias =
            PT_OPERAND(t, PT_UPDATED, "dbias", 1, cols, .type = PT_FP32, .tolerance = column);
    PT_CALL(t, norm_backward, &op);
}

static struct pt_sliced_norm sliced_norm_operands(struct pt_case *t, enum pt_operand_role saved)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_sliced_norm op = {.epsilon = 0.02F};
    op.x = PT_OPERAND(t, PT_UPDATED, "x", rows, cols, .tolerance.absolute = 8 * PT_NOISE);
    op.saved = PT_OPERAND(t, saved, "saved", rows, cols, .tolerance.exact = true);
    op.weight = PT_OPERAND(t, PT_READ, "weight", 1, cols);
    op.mean_squares = PT_OPERAND(t, PT_READ, "mean_squares", rows, 1, .type = PT_FP32,
                                 .packed = true, .center = 1.25F);
    return op;
}

static void sliced_norm(struct pt_case *t)
{
    struct pt_sliced_norm op = sliced_norm_operands(t, PT_WRITTEN);
    PT_CALL(t, sliced_norm, &op);
}

static void sliced_norm_backward(struct pt_case *t)
{
    struct pt_sliced_norm_backward op = {.forward = sliced_norm_operands(t, PT_READ)};
    int64_t rows = op.forward.x.rows;
    op.slopes = PT_OPERAND(t, PT_READ, "slopes", rows, 1, .type = PT_FP32, .packed = true);
    op.dweight = PT_OPERAND(t, PT_UPDATED, "dweight", 1, op.forward.x.cols, .type = PT_FP32,
                            .tolerance.absolute = 2 * PT_NOISE * (double)rows);
    PT_CALL(t, sliced_norm_backward, &op);
}

enum { GATED = 16, LIMIT = 3 }; /* the rest of an activation's mode is its kind */

/* A few are so large that their exponential overflows, and a few are at the clamp's limit. */
static float preactivation(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t;
    if ((row + col) % 37 == 9)
        return draw < 0 ? -LIMIT : LIMIT;
    return (row + col) % 37 == 5 ? 200 * draw : 4 * draw;
}

static struct pt_activation_function function_of(const struct pt_case *t)
{
    return (struct pt_activation_function){t->mode & ~GATED, .alpha = 1.702, .limit = LIMIT};
}

/* 1 + tanh(u) is right only to an ulp of 1, and a factor of up to 200 follows. */
static const struct pt_tolerance gate_noise = {.absolute = 32 * PT_NOISE,
                                               .relative = 16 * PT_NOISE};

static void activation(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_activation op = {.function = function_of(t)};
    op.x = PT_OPERAND(t, PT_READ, "x", rows, t->mode & GATED ? 2 * cols : cols,
                      .value = preactivation);
    op.out = PT_OPERAND(t, PT_WRITTEN, "out", rows, cols, .tolerance = gate_noise);
    PT_CALL(t, activation, &op);
}

static void activation_backward(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_activation_backward op = {.function = function_of(t)};
    op.x = PT_OPERAND(t, PT_READ, "x", rows, t->mode & GATED ? 2 * cols : cols,
                      .value = preactivation);
    op.dout = PT_OPERAND(t, PT_READ, "dout", rows, cols);
    op.dx = PT_OPERAND(t, PT_WRITTEN, "dx", rows, op.x.cols, .tolerance = gate_noise);
    PT_CALL(t, activation_backward, &op);
}

enum { IN_PLACE = 1 };

/* The rows start inside a sequence, and cross both its split and its end. */
static void dropout(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    struct pt_dropout op = {
        .mask = {0.3F, 0x123456789abcdefU, ((int64_t)1 << 32) - 1, {3, {10, 500}}},
        .first_row = 2,
        .length = 5,
    };
    op.out = PT_OPERAND(t, t->mode & IN_PLACE ? PT_UPDATED : PT_WRITTEN, "out", rows, cols,
                        .tolerance.relative = PT_NOISE, .tolerance.absolute = 0x1p-40);
    op.x = t->mode & IN_PLACE ? op.out : PT_OPERAND(t, PT_READ, "x", rows, cols);
    PT_CALL(t, dropout, &op);
}

#define ACTIVATION_MODES                                                                           \
    {                                                                                              \
        {"GELU", PT_GELU_TANH}, {"gated GELU", PT_GELU_TANH | GATED}, {"exact GELU", PT_GELU_ERF}, \
            {"gated exact GELU", PT_GELU_ERF | GATED},                                             \
            {"clamped SwiGLU", PT_CLAMPED_SWIGLU | GATED}, {"SiLU", PT_SILU},                      \
        {                                                                                          \
            "SwiGLU", PT_SILU | GATED                                                              \
        }                                                                                          \
    }

const struct pt_suite pt_norm_suite = {norm, PT_COUNT(matrices), .large_shapes = 1,
                                       .modes = {{"RMS", 0},
                                                 {"RMS, zero-centered", CENTERED},
                                                 {"layer", LAYER},
                                                 {"RMS, branch", BRANCH},
                                                 {"layer, branch", LAYER | BRANCH}}};
const struct pt_suite pt_norm_backward_suite = {
    norm_backward, PT_COUNT(matrices), .large_shapes = 1,
    .modes = {{"RMS", 0},
              {"RMS, zero-centered", CENTERED},
              {"RMS, into the residual", INTO_RESIDUAL},
              {"RMS, residual, into dout", RESIDUAL | INTO_DOUT},
              {"layer, residual", LAYER | RESIDUAL},
              {"layer, into the residual", LAYER | INTO_RESIDUAL},
              {"layer, into dout", LAYER | INTO_DOUT}}};
const struct pt_suite pt_sliced_norm_suite = {sliced_norm, PT_COUNT(matrices), .large_shapes = 1,
                                              .modes = {{"plain", 0}}};
const struct pt_suite pt_sliced_norm_backward_suite = {sliced_norm_backward, PT_COUNT(matrices),
                                                       .large_shapes = 1, .modes = {{"plain", 0}}};
const struct pt_suite pt_activation_suite = {activation, PT_COUNT(matrices), .large_shapes = 1,
                                             .modes = ACTIVATION_MODES};
const struct pt_suite pt_activation_backward_suite = {activation_backward, PT_COUNT(matrices),
                                                      .large_shapes = 1, .modes = ACTIVATION_MODES};
const struct pt_suite pt_dropout_suite = {dropout, PT_COUNT(matrices), .large_shapes = 1,
                                          .modes = {{"plain", 0}, {"in place", IN_PLACE}}};
