/* Cases for quantising to the narrow types, and for their matmuls. Each runs in every recipe. */
#include "kernels/narrow.h"

#include <math.h>
#include <stdlib.h>

#include "worker/tools/selftest/case.h"

/* The rest of a mode is a pt_matmul_operand: the one that is quantised, or a matmul's first. */
enum {
    OPERAND = 7,
    ROWS_ALONE = 1 << 3,
    TRANSPOSE_ALONE = 1 << 4,
    NORM = 1 << 5,
    LAYER = 1 << 6,
    ACTIVATION = 1 << 7,
    GATED = 1 << 8,
    BIAS = 1 << 9,
    ACCUMULATE = 1 << 10,
    FP32_OUT = 1 << 11,
};

enum contents { ORDINARY, EXTREMES, ZEROS, NOT_FINITE };

static const struct {
    int rows, cols;
    enum contents contents;
    enum pt_activation_kind activation;
} matrices[] = {
    {1, 8, ORDINARY, PT_GELU_TANH}, {37, 264, EXTREMES, PT_GELU_ERF},
    {131, 136, ORDINARY, PT_SILU},  {261, 24, EXTREMES, PT_CLAMPED_SWIGLU},
    {16, 32, ZEROS, PT_GELU_TANH},  {133, 40, NOT_FINITE, PT_SILU},
    {3, 648, ORDINARY, PT_SILU},    {4096, 2048, ORDINARY, PT_SILU},
};

/* Near 1, and different in neighbouring blocks of every shape, so that a misplaced scale shows. */
static float uneven(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    static const int blocks[][2] = {{1, 32}, {16, 16}, {128, 128}};
    for (int i = 0; i < PT_COUNT(blocks); i++) {
        uint64_t block = (uint64_t)(row / blocks[i][0]) << 32 | (uint64_t)(col / blocks[i][1]);
        draw *= 0.6F + 0.8F * (float)(pt_mix64((block * 16 + t->buffer_count) * 4 + i) >> 56) / 255;
    }
    return draw;
}

static float element(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    static const float not_finite[] = {INFINITY, -INFINITY, NAN};
    float value = uneven(t, row, col, draw);
    switch (matrices[t->shape].contents) {
    case EXTREMES:
        /* Blocks of zeros of both signs, tiny blocks, and elements that a block's largest dwarfs.
         */
        if (row / 32 == 1 || col / 32 == 1)
            return row % 2 ? 0 * value : 0x1p-100F * value;
        return ldexpf(value, 12 - (int)((row * 5 + col * 3) % 41));
    case ZEROS:
        return 0;
    case NOT_FINITE:
        return row == 35 * col && col < PT_COUNT(not_finite) ? not_finite[col] : value;
    case ORDINARY:
        break;
    }
    return value;
}

static struct pt_narrow narrow_operand(struct pt_case *t, enum pt_operand_role role,
                                       const char *name, int operand, int64_t rows, int64_t cols)
{
    struct pt_narrow_format format = pt_recipes[t->recipe].formats[operand];
    int64_t words = pt_narrow_layout_of(format, rows, cols).bytes / (int64_t)sizeof(int32_t);
    void *memory = PT_OPERAND(t, role, name, 1, words, .type = PT_INT32, .dense = true).data;
    return memory ? pt_narrow_at(memory, format, rows, cols) : (struct pt_narrow){0};
}

static bool scale_is_lost(const struct pt_narrow *x, int64_t row, int64_t col)
{
    if (x->format.scaling == PT_TENSOR_SCALE || x->format.scaling == PT_E4M3_SCALES)
        return isnan(*x->tensor_scale);
    int64_t index = pt_scale_index(x, row, col / x->format.block_cols);
    return isnan(x->format.scaling == PT_FP32_SCALES
                     ? ((float *)x->scales)[index]
                     : pt_e8m0_value(((uint8_t *)x->scales)[index]));
}

/* Zeroes what the contract leaves open, so that all else can be compared bit for bit. */
static void clear_unspecified(struct pt_case *t, struct pt_narrow x)
{
    const struct pt_device_api *api = t->side.backend->device;
    if (!x.data || t->failure.status)
        return;
    struct pt_narrow_layout layout = pt_narrow_layout_of(x.format, x.rows, x.depth);
    struct pt_tensor words = pt_tensor_at(x.data, PT_INT32, 1, layout.bytes / 4);
    uint8_t *bytes = calloc(1, layout.bytes);
    if (!bytes) {
        (void)pt_out_of_memory(&t->failure);
        return;
    }
    api->download(t->side.device, bytes, words);
    if (!api->synchronize(t->side.device, &t->failure)) {
        struct pt_narrow copy = pt_narrow_at(bytes, x.format, x.rows, x.depth);
        int64_t per_byte = x.depth / layout.row_bytes;
        for (int64_t row = 0; row < x.rows; row++)
            for (int64_t at = 0; at < layout.row_bytes; at += 8)
                if (scale_is_lost(&copy, row, at * per_byte))
                    memset(bytes + row * layout.row_bytes + at, 0, 8);
        api->upload(t->side.device, words, bytes);
    }
    free(bytes);
}

/* The rows start inside a sequence, and cross both its split and its end. */
static void quantize_into(struct pt_case *t, struct pt_quantize *op)
{
    op->rounding =
        (struct pt_rounding){0x123456789abcdefU, ((int64_t)1 << 32) - 1,
                             {3, {10, 500}},     .first_row = 2,
                             .length = 5,        .runs = {{0, 7}, {5, 1000}, {130, 4000000000U}}};
    PT_CALL(t, quantize, op);
    clear_unspecified(t, op->out);
    clear_unspecified(t, op->transposed);
}

static void declare_results(struct pt_case *t, struct pt_quantize *op)
{
    int operand = t->mode & OPERAND;
    if (!(t->mode & TRANSPOSE_ALONE))
        op->out = narrow_operand(t, PT_WRITTEN, "out", operand, op->x.rows, op->x.cols);
    if (!(t->mode & ROWS_ALONE))
        op->transposed =
            narrow_operand(t, PT_WRITTEN, "transposed", operand + 1, op->x.cols, op->x.rows);
}

/* The backend has just made x by the operation that `fused` names. */
static void compare_fused(struct pt_case *t, struct pt_quantize fused)
{
    declare_results(t, &fused);
    struct pt_quantize alone = {.out = fused.out, .transposed = fused.transposed, .x = fused.x};
    quantize_into(t, &alone);
    pt_case_start_again(t);
    quantize_into(t, &fused);
}

static void after_norm(struct pt_case *t, struct pt_tensor out)
{
    struct pt_norm op = {.kind = t->mode & LAYER ? PT_LAYER_NORM : PT_RMS_NORM,
                         .epsilon = 0.02F,
                         .out = out,
                         .zero_centered = t->shape % 2};
    op.x = PT_OPERAND(t, PT_READ, "input", out.rows, out.cols, .center = 1, .spread = 2);
    op.weight = PT_OPERAND(t, PT_READ, "weight", 1, out.cols);
    op.stats = PT_OPERAND(t, PT_WRITTEN, "stats", out.rows, 2, .type = PT_FP32, .packed = true,
                          .tolerance.exact = true);
    if (t->mode & LAYER)
        op.bias = PT_OPERAND(t, PT_READ, "bias", 1, out.cols);
    if (t->shape % 3) {
        op.branch = PT_OPERAND(t, PT_READ, "branch", out.rows, out.cols);
        op.sum = PT_OPERAND(t, PT_WRITTEN, "sum", out.rows, out.cols, .tolerance.exact = true);
    }
    PT_CALL(t, norm, &op);
    compare_fused(t, (struct pt_quantize){.x = out, .norm = &op});
}

static void after_activation(struct pt_case *t, struct pt_tensor out, int64_t width, int64_t inputs)
{
    struct pt_activation_function function = {matrices[t->shape].activation, .alpha = 1.702,
                                              .limit = 3};
    struct pt_tensor x = PT_OPERAND(t, PT_READ, "input", out.rows, inputs, .spread = 4);
    if ((t->mode & OPERAND) == PT_INPUT) {
        struct pt_activation op = {function, out, x};
        PT_CALL(t, activation, &op);
        compare_fused(t, (struct pt_quantize){.x = out, .activation = &op});
        return;
    }
    struct pt_activation_backward op = {
        function, out, PT_OPERAND(t, PT_READ, "dout", out.rows, width, .value = uneven), x};
    PT_CALL(t, activation_backward, &op);
    compare_fused(t, (struct pt_quantize){.x = out, .activation_backward = &op});
}

/* Backends round a norm or an activation differently, so each is compared with itself. */
static void quantize_fused(struct pt_case *t, int64_t rows, int64_t width)
{
    bool gated = t->mode & GATED || matrices[t->shape].activation == PT_CLAMPED_SWIGLU;
    int64_t inputs = gated ? 2 * width : width;
    struct pt_tensor x =
        PT_OPERAND(t, PT_WRITTEN, "x", rows, (t->mode & OPERAND) == PT_INPUT ? width : inputs,
                   .accept = pt_accept_anything);
    if (t->mode & NORM)
        after_norm(t, x);
    else
        after_activation(t, x, width, inputs);
}

static void quantize(struct pt_case *t)
{
    int64_t rows = matrices[t->shape].rows, cols = pt_case_width(t, matrices[t->shape].cols);
    if (t->mode & (NORM | ACTIVATION)) {
        t->skipped = matrices[t->shape].contents >= ZEROS;
        if (!t->on_reference && !t->skipped)
            quantize_fused(t, rows, cols);
        return;
    }
    struct pt_quantize op = {.x = PT_OPERAND(t, PT_READ, "x", rows, cols, .value = element)};
    declare_results(t, &op);
    quantize_into(t, &op);
}

static const struct {
    int m, n, k;
} matmuls[] = {{1, 8, 1}, {33, 72, 41}, {133, 136, 264}, {7, 24, 648}, {2048, 1536, 4096}};

/* Quantised by the reference for both turns, so that this is a test of the matmul alone. */
static struct pt_narrow factor(struct pt_case *t, const char *name, const char *wide_name,
                               int operand, int64_t rows, int64_t depth)
{
    struct pt_quantize op = {.rounding.length = 1};
    op.x = PT_OPERAND(t, PT_READ, wide_name, rows, depth, .value = uneven);
    op.out = narrow_operand(t, PT_READ, name, operand, rows, depth);
    if (t->on_reference) {
        PT_CALL(t, quantize, &op);
        pt_case_freeze(t);
    }
    return op.out;
}

/*
 * The sums' typical size is about sqrt(k) / 2. Ada's and Hopper's tensor cores add 8-bit products
 * with only 13 bits after the point, and cuBLASLt moves those sums to fp32 every few dozen terms.
 */
static void narrow_matmul(struct pt_case *t)
{
    int first = t->mode & OPERAND;
    int second = first == PT_INPUT ? PT_WEIGHT : first == PT_GRADIENT ? PT_WEIGHT_T : PT_INPUT_T;
    /* The tokens are m, or for the weight's gradient k. */
    int64_t m = pt_round_up(matmuls[t->shape].m, first == PT_GRADIENT_T
                                                     ? t->tested->alignment
                                                     : pt_recipes[t->recipe].token_multiple);
    int64_t n = pt_case_width(t, matmuls[t->shape].n), k = matmuls[t->shape].k;
    struct pt_narrow_matmul op = {.accumulate = t->mode & ACCUMULATE};
    op.a = factor(t, "a", "wide a", first, m, k);
    op.b = factor(t, "b", "wide b", second, n, k);
    float size = sqrtf((float)k);
    op.out = PT_OPERAND(t, op.accumulate ? PT_UPDATED : PT_WRITTEN, "out", m, n, .spread = size,
                        .type = t->mode & FP32_OUT ? PT_FP32 : PT_NO_DTYPE,
                        .tolerance.absolute = 0x1p-7 * size);
    if (t->mode & BIAS)
        op.bias = PT_OPERAND(t, PT_READ, "bias", 1, n, .spread = size);
    PT_CALL(t, narrow_matmul, &op);
}

const struct pt_suite pt_quantize_suite = {
    quantize, PT_COUNT(matrices), .large_shapes = 1, .narrow = true,
    .modes = {{"RMS norm", PT_INPUT | NORM},
              {"layer norm", PT_INPUT | NORM | LAYER},
              {"activation", PT_INPUT | ACTIVATION},
              {"gated activation", PT_INPUT | ACTIVATION | GATED},
              {"activation's gradient", PT_GRADIENT | ACTIVATION},
              {"gated activation's gradient", PT_GRADIENT | ACTIVATION | GATED},
              {"input, rows alone", PT_INPUT | ROWS_ALONE},
              {"gradient, transpose alone", PT_GRADIENT | TRANSPOSE_ALONE},
              {"input", PT_INPUT},
              {"weight", PT_WEIGHT},
              {"gradient", PT_GRADIENT}}};
const struct pt_suite pt_narrow_matmul_suite = {
    narrow_matmul, PT_COUNT(matmuls), .large_shapes = 1, .narrow = true,
    .modes = {{"forward", PT_INPUT},
              {"forward, bias", PT_INPUT | BIAS},
              {"forward, bias, accumulate", PT_INPUT | BIAS | ACCUMULATE},
              {"input's gradient", PT_GRADIENT},
              {"input's gradient, accumulate", PT_GRADIENT | ACCUMULATE},
              {"weight's gradient", PT_GRADIENT_T | FP32_OUT},
              {"weight's gradient, accumulate", PT_GRADIENT_T | FP32_OUT | ACCUMULATE}}};
