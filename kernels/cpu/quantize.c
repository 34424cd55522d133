/* Quantising to the narrow types. A thread takes a square of the result, and so whole blocks. */
#include "kernels/cpu/operations.h"
#include "kernels/narrow.h"

enum { SIDE = 128, COST = 4 * SIDE * SIDE, STRIPS = 64 };

/* One of the operation's two results. */
struct result {
    const struct pt_quantize *op;
    const struct pt_narrow *out;
    bool transposed;
    int64_t across;               /* squares in a row of them */
    uint32_t *maxima;             /* of each of the STRIPS */
    struct pt_narrow_scale scale; /* the tensor's */
};

struct square {
    int64_t top, left;
    int rows, cols; /* within the result */
    float at[SIDE][SIDE];
};

/* Zeros where x ends. It is rotated if the format says so. */
PT_INLINE void load(const struct result *result, int64_t number, struct square *square)
{
    const struct pt_tensor x = result->op->x;
    square->top = number / result->across * SIDE;
    square->left = number % result->across * SIDE;
    square->rows = (int)pt_min(SIDE, result->out->rows - square->top);
    square->cols = (int)pt_min(SIDE, result->out->depth - square->left);
    int64_t filled = pt_min(SIDE, (result->transposed ? x.rows : x.cols) - square->left);
    for (int r = 0; r < square->rows; r++) {
        pt_clear(square->at[r] + filled, SIDE - filled);
        if (!result->transposed)
            memcpy(square->at[r], pt_row(x, square->top + r) + square->left,
                   filled * sizeof(float));
    }
    for (int64_t c = 0; result->transposed && c < filled; c++)
        for (int r = 0; r < square->rows; r++)
            square->at[r][c] = pt_row(x, square->left + c)[square->top + r];
    for (int r = 0; result->out->format.hadamard && r < square->rows; r++)
        for (int c = 0; c < square->cols; c += PT_HADAMARD)
            pt_hadamard_rotate(square->at[r] + c);
}

PT_INLINE uint32_t maximum_of(const struct square *square, int top, int rows, int left, int cols)
{
    uint32_t maximum = 0;
    for (int r = top; r < top + rows; r++) {
#pragma omp simd reduction(max : maximum)
        for (int c = left; c < left + cols; c++) {
            uint32_t size = pt_magnitude(square->at[r][c]);
            maximum = size > maximum ? size : maximum;
        }
    }
    return maximum;
}

PT_INLINE int64_t squares_of(const struct result *result)
{
    return pt_ceil_div(result->out->rows, SIDE) * result->across;
}

PT_LOOP(find_maximum, const struct result *result, int64_t strip)
{
    struct square square;
    for (int64_t number = strip; number < squares_of(result); number += STRIPS) {
        load(result, number, &square);
        uint32_t maximum = maximum_of(&square, 0, square.rows, 0, square.cols);
        result->maxima[strip] = (uint32_t)pt_max(result->maxima[strip], maximum);
    }
}

PT_INLINE struct pt_narrow_scale scale_of(const struct result *result, uint32_t maximum)
{
    struct pt_minifloat_info type = pt_minifloat_info_of(result->out->format.element);
    switch (result->out->format.scaling) {
    case PT_FP32_SCALES:
        return pt_fp32_scale(type, maximum);
    case PT_E8M0_SCALES:
        return pt_e8m0_scale(type, maximum);
    case PT_E4M3_SCALES:
        return pt_e4m3_scale(type, maximum, result->scale);
    case PT_TENSOR_SCALE:
        break;
    }
    return result->scale;
}

/* Stores the scale of each block, and multiplies the block by its inverse. */
PT_INLINE void scale_blocks(const struct result *result, struct square *square)
{
    const struct pt_narrow *out = result->out;
    bool blocks = out->format.scaling != PT_TENSOR_SCALE;
    int height = blocks ? out->format.block_rows : SIDE;
    int width = blocks ? out->format.block_cols : SIDE;
    for (int top = 0; top < square->rows; top += height) {
        int rows = (int)pt_min(height, square->rows - top);
        for (int left = 0; left < square->cols; left += width) {
            struct pt_narrow_scale scale =
                scale_of(result, blocks ? maximum_of(square, top, rows, left, width) : 0);
            for (int r = top; r < top + rows; r++) {
                pt_scale_row(square->at[r] + left, square->at[r] + left, scale.multiplier, width);
                if (!blocks)
                    continue;
                int64_t index = pt_scale_index(out, square->top + r, (square->left + left) / width);
                if (out->format.scaling == PT_FP32_SCALES)
                    ((uint32_t *)out->scales)[index] = scale.bits;
                else
                    ((uint8_t *)out->scales)[index] = (uint8_t)scale.bits;
            }
        }
    }
}

/* What stochastic rounding needs of each of x's rows and columns in the square. */
struct coordinates {
    uint32_t seeds[SIDE], columns[SIDE];
};

PT_INLINE void locate(const struct result *result, const struct square *square,
                      struct coordinates *where)
{
    const struct pt_rounding *rounding = &result->op->rounding;
    int64_t row = result->transposed ? square->left : square->top;
    int64_t col = result->transposed ? square->top : square->left;
    for (int i = 0; i < SIDE; i++) {
        where->seeds[i] = pt_rounding_row_seed(rounding, result->transposed, row + i);
        where->columns[i] = pt_rounding_column(rounding, (int)col + i);
    }
}

PT_INLINE void round_row(const struct result *result, const struct coordinates *where, int r,
                         const float *x, uint32_t *codes)
{
    const struct pt_minifloat_info type = pt_minifloat_info_of(result->out->format.element);
    if (!result->out->format.stochastic) {
#pragma omp simd
        for (int c = 0; c < SIDE; c++)
            codes[c] = pt_minifloat_nearest(type, x[c]);
        return;
    }
    for (int c = 0; !result->transposed && c < SIDE; c++)
        codes[c] = pt_rounding_random(where->seeds[r], where->columns[c]);
    for (int c = 0; result->transposed && c < SIDE; c++)
        codes[c] = pt_rounding_random(where->seeds[c], where->columns[r]);
#pragma omp simd
    for (int c = 0; c < SIDE; c++)
        codes[c] = pt_minifloat_stochastic(type, x[c], codes[c]);
}

PT_LOOP(quantize_square, const struct result *result, int64_t number)
{
    const struct pt_narrow *out = result->out;
    struct square square;
    struct coordinates where;
    load(result, number, &square);
    scale_blocks(result, &square);
    if (out->format.stochastic)
        locate(result, &square, &where);
    for (int r = 0; r < square.rows; r++) {
        uint32_t codes[SIDE];
        round_row(result, &where, r, square.at[r], codes);
        int64_t first = (square.top + r) * out->depth + square.left;
        uint8_t *bytes = out->data;
        if (out->format.element == PT_E2M1) {
#pragma omp simd
            for (int64_t c = 0; c < square.cols / 2; c++)
                bytes[first / 2 + c] = (uint8_t)(codes[2 * c] | codes[2 * c + 1] << 4);
        } else {
#pragma omp simd
            for (int64_t c = 0; c < square.cols; c++)
                bytes[first + c] = (uint8_t)codes[c];
        }
    }
}

static void quantize(struct pt_device *device, const struct pt_quantize *op, bool transposed)
{
    const struct pt_narrow *out = transposed ? &op->transposed : &op->out;
    if (!out->data || pt_cpu_failed(device))
        return;
    uint32_t maxima[STRIPS] = {0};
    struct result result = {op, out, transposed, pt_ceil_div(out->depth, SIDE), .maxima = maxima};
    int64_t squares = squares_of(&result);
    if (out->format.scaling == PT_TENSOR_SCALE || out->format.scaling == PT_E4M3_SCALES) {
        struct pt_minifloat_info type = pt_minifloat_info_of(out->format.element);
        pt_cpu_for(device, pt_min(STRIPS, squares), pt_ceil_div(squares, STRIPS) * COST,
                   find_maximum, &result);
        for (int i = 1; i < STRIPS; i++)
            maxima[0] = (uint32_t)pt_max(maxima[0], maxima[i]);
        result.scale = out->format.scaling == PT_TENSOR_SCALE ? pt_fp32_scale(type, maxima[0])
                                                              : pt_outer_scale(type, maxima[0]);
        *out->tensor_scale = pt_float_of(result.scale.bits);
    }
    memset(out->scales, 0, pt_narrow_layout_of(out->format, out->rows, out->depth).scale_bytes);
    pt_cpu_for(device, squares, COST, quantize_square, &result);
}

void pt_cpu_quantize(struct pt_device *device, const struct pt_quantize *op)
{
    if (op->norm)
        pt_cpu_norm(device, op->norm);
    if (op->activation)
        pt_cpu_activation(device, op->activation);
    if (op->activation_backward)
        pt_cpu_activation_backward(device, op->activation_backward);
    quantize(device, op, false);
    quantize(device, op, true);
}
