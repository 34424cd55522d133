/*
 * Quantising to the narrow types. A thread takes a square of x, and so whole blocks. It works along
 * x's rows for either result, and transposes only the finished codes.
 */
#include "kernels/cpu/operations.h"
#include "kernels/narrow.h"

enum { SIDE = 128, COST = 2 * SIDE * SIDE, STRIPS = 64 };

/* One of the operation's two results. Its sizes are as x lies. */
struct result {
    const struct pt_quantize *op;
    const struct pt_narrow *out;
    bool transposed;
    int64_t rows, cols;           /* with the padding */
    int height, width;            /* of a block */
    uint32_t *maxima;             /* of each of the STRIPS */
    struct pt_narrow_scale scale; /* the tensor's */
};

struct square {
    int64_t top, left;
    int rows, cols; /* that the result has */
    _Alignas(64) float at[SIDE][SIDE];
    uint8_t codes[SIDE][SIDE];
};

PT_INLINE void rotate(float (*rows)[SIDE])
{
#pragma omp simd
    for (int c = 0; c < SIDE; c++) {
        float column[PT_HADAMARD];
        PT_UNROLLED
        for (int r = 0; r < PT_HADAMARD; r++)
            column[r] = rows[r][c];
        pt_hadamard_rotate(column);
        PT_UNROLLED
        for (int r = 0; r < PT_HADAMARD; r++)
            rows[r][c] = column[r];
    }
}

/* With zeros where x ends. Only transposed operands are ever rotated. */
PT_INLINE void load(const struct result *result, int64_t number, struct square *square)
{
    const struct pt_tensor x = result->op->x;
    int64_t across = pt_ceil_div(result->cols, SIDE);
    square->top = number / across * SIDE;
    square->left = number % across * SIDE;
    square->rows = (int)pt_min(SIDE, result->rows - square->top);
    square->cols = (int)pt_min(SIDE, result->cols - square->left);
    for (int r = 0; r < square->rows; r++) {
        int64_t filled = square->top + r < x.rows ? pt_min(SIDE, x.cols - square->left) : 0;
        if (filled)
            memcpy(square->at[r], pt_row(x, square->top + r) + square->left,
                   filled * sizeof(float));
        if (filled < SIDE)
            pt_clear(square->at[r] + filled, SIDE - filled);
    }
    for (int r = 0; result->out->format.hadamard && r < square->rows; r += PT_HADAMARD)
        rotate(square->at + r);
}

PT_INLINE void column_maxima(const struct square *square, int top, int end, uint32_t *maxima)
{
    memset(maxima, 0, SIDE * sizeof *maxima);
    for (int r = top; r < end; r++) {
#pragma omp simd
        for (int c = 0; c < SIDE; c++) {
            uint32_t size = pt_magnitude(square->at[r][c]);
            maxima[c] = size > maxima[c] ? size : maxima[c];
        }
    }
}

/* Halves the list until each of the first SIDE / width is the maximum of `width` neighbours. */
PT_INLINE void merge_maxima(uint32_t *maxima, int width)
{
    PT_UNROLLED
    for (int count = SIDE / 2; count > 0; count /= 2) {
        uint32_t merged[SIDE / 2];
        if (count * width < SIDE)
            break;
#pragma omp simd
        for (ptrdiff_t i = 0; i < count; i++)
            merged[i] = maxima[2 * i] > maxima[2 * i + 1] ? maxima[2 * i] : maxima[2 * i + 1];
        memcpy(maxima, merged, count * sizeof *merged);
    }
}

PT_INLINE int64_t squares_of(const struct result *result)
{
    return pt_ceil_div(result->rows, SIDE) * pt_ceil_div(result->cols, SIDE);
}

PT_LOOP(find_maximum, const struct result *result, int64_t strip)
{
    struct square square;
    uint32_t maxima[SIDE];
    for (int64_t number = strip; number < squares_of(result); number += STRIPS) {
        load(result, number, &square);
        column_maxima(&square, 0, square.rows, maxima);
        merge_maxima(maxima, SIDE);
        result->maxima[strip] = (uint32_t)pt_max(result->maxima[strip], maxima[0]);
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

/* Of a block whose rows of the result start at `first`. */
PT_INLINE void store_scale(const struct pt_narrow *out, int64_t first, int64_t block, uint32_t bits)
{
    if (out->format.scaling == PT_FP32_SCALES) {
        ((uint32_t *)out->scales)[pt_scale_index(out, first, block)] = bits;
        return;
    }
    for (int64_t row = first; row < pt_min(first + out->format.block_rows, out->rows); row++)
        ((uint8_t *)out->scales)[pt_scale_index(out, row, block)] = (uint8_t)bits;
}

/* Stores the scales of the blocks between two rows, and finds each column's multiplier. */
PT_INLINE void scale_blocks(const struct result *result, const struct square *square, int top,
                            int end, float *multipliers)
{
    uint32_t maxima[SIDE];
    const int width = result->width;
    const int64_t row = square->top + top;
    const int64_t first_block = result->transposed ? row / result->height : square->left / width;
    column_maxima(square, top, end, maxima);
    merge_maxima(maxima, width);
    for (int i = 0; i * width < square->cols; i++) {
        struct pt_narrow_scale scale = scale_of(result, maxima[i]);
        for (int c = i * width; c < (i + 1) * width; c++)
            multipliers[c] = scale.multiplier;
        if (result->transposed)
            store_scale(result->out, square->left + (int64_t)i * width, first_block, scale.bits);
        else
            store_scale(result->out, row, first_block + i, scale.bits);
    }
}

/* `columns` has their numbers for stochastic rounding. */
PT_INLINE void round_row(const struct result *result, struct square *square, int r,
                         const float *multipliers, const uint32_t *columns)
{
    const struct pt_minifloat_info type = pt_minifloat_info_of(result->out->format.element);
    const float *x = square->at[r];
    uint32_t codes[SIDE];
    if (result->out->format.stochastic) {
        uint32_t seed =
            pt_rounding_row_seed(&result->op->rounding, result->transposed, square->top + r);
#pragma omp simd
        for (int c = 0; c < SIDE; c++)
            codes[c] = pt_minifloat_stochastic(type, x[c] * multipliers[c],
                                               pt_rounding_random(seed, columns[c]));
    } else {
#pragma omp simd
        for (int c = 0; c < SIDE; c++)
            codes[c] = pt_minifloat_nearest(type, x[c] * multipliers[c]);
    }
#pragma omp simd
    for (int c = 0; c < SIDE; c++)
        square->codes[r][c] = (uint8_t)codes[c];
}

/* From element `first` of the result on. The codes lie `step` apart. */
PT_INLINE void store_row(const struct pt_narrow *out, int64_t first, const uint8_t *codes,
                         ptrdiff_t step, int count)
{
    uint8_t *bytes = out->data;
    if (out->format.element == PT_E2M1) {
#pragma omp simd
        for (ptrdiff_t i = 0; i < count / 2; i++)
            bytes[first / 2 + i] = (uint8_t)(codes[2 * i * step] | codes[(2 * i + 1) * step] << 4);
        return;
    }
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; i++)
        bytes[first + i] = codes[i * step];
}

PT_LOOP(quantize_square, const struct result *result, int64_t number)
{
    const struct pt_narrow *out = result->out;
    struct square square;
    float multipliers[SIDE];
    uint32_t columns[SIDE];
    load(result, number, &square);
    for (int c = 0; c < SIDE; c++) {
        multipliers[c] = result->scale.multiplier;
        columns[c] = pt_rounding_column(&result->op->rounding, (int)square.left + c);
    }
    for (int top = 0; top < square.rows; top += result->height) {
        int end = (int)pt_min(top + result->height, square.rows);
        if (out->format.scaling != PT_TENSOR_SCALE)
            scale_blocks(result, &square, top, end, multipliers);
        for (int r = top; r < end; r++)
            round_row(result, &square, r, multipliers, columns);
    }
    const uint8_t *codes = (const uint8_t *)square.codes;
    for (ptrdiff_t r = 0; !result->transposed && r < square.rows; r++)
        store_row(out, (square.top + r) * out->depth + square.left, codes + r * SIDE, 1,
                  square.cols);
    for (ptrdiff_t c = 0; result->transposed && c < square.cols; c++)
        store_row(out, (square.left + c) * out->depth + square.top, codes + c, SIDE, square.rows);
}

static void find_tensor_scale(struct pt_device *device, struct result *result)
{
    const struct pt_narrow *out = result->out;
    struct pt_minifloat_info type = pt_minifloat_info_of(out->format.element);
    uint32_t maxima[STRIPS] = {0};
    int64_t squares = squares_of(result);
    struct result searching = *result;
    searching.maxima = maxima;
    pt_cpu_for(device, pt_min(STRIPS, squares), pt_ceil_div(squares, STRIPS) * COST, find_maximum,
               &searching);
    for (int i = 1; i < STRIPS; i++)
        maxima[0] = (uint32_t)pt_max(maxima[0], maxima[i]);
    result->scale = out->format.scaling == PT_TENSOR_SCALE ? pt_fp32_scale(type, maxima[0])
                                                           : pt_outer_scale(type, maxima[0]);
    *out->tensor_scale = pt_float_of(result->scale.bits);
}

static void quantize(struct pt_device *device, const struct pt_quantize *op, bool transposed)
{
    const struct pt_narrow *out = transposed ? &op->transposed : &op->out;
    const struct pt_narrow_format format = out->format;
    if (!out->data || pt_cpu_failed(device))
        return;
    const int64_t sizes[] = {out->rows, out->depth};
    const int block[] = {format.block_rows ? format.block_rows : SIDE,
                         format.block_cols ? format.block_cols : SIDE};
    struct result result = {op,
                            out,
                            transposed,
                            .rows = sizes[transposed],
                            .cols = sizes[!transposed],
                            .height = block[transposed],
                            .width = block[!transposed]};
    if (format.scaling == PT_TENSOR_SCALE || format.scaling == PT_E4M3_SCALES)
        find_tensor_scale(device, &result);
    memset(out->scales, 0, pt_narrow_layout_of(format, out->rows, out->depth).scale_bytes);
    pt_cpu_for(device, squares_of(&result), COST, quantize_square, &result);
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
