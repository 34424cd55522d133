/*
 * In both formats a weight is a small float, its code, times the scale of its block.
 *
 * fp8: X holds a byte of E4M3 for each weight, and X_scale_inv a scale for each block. Each of a
 * stack's matrices is cut into blocks on its own, and those at its edges may be smaller.
 *
 * MXFP4: X_blocks is [experts, outputs, inputs / 32, 16] bytes. Each holds two codes of E2M1, the
 * first in its low half. X_scales has a byte of E8M0 for each block of 32.
 */
#include "worker/checkpoint/quantized.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define FP8_SCALES "_scale_inv"
#define MXFP4_CODES "_blocks"
#define MXFP4_SCALES "_scales"
#define SAME_REVISION "download the config and the weights from one revision"

enum { NAME_SIZE = 512 }; /* with room for what wrappers add */

bool pt_quantization_explains(const struct pt_quantization *quantization, const char *name)
{
    if (quantization->method == PT_FP8_BLOCKS)
        return pt_ends_with(name, FP8_SCALES);
    return quantization->method == PT_MXFP4 &&
           (pt_ends_with(name, MXFP4_CODES) || pt_ends_with(name, MXFP4_SCALES));
}

struct pt_storage pt_mxfp4_storage(struct pt_storage plain)
{
    struct pt_storage packed = plain;
    int64_t inputs = plain.shape.rows / plain.stacked, outputs = plain.shape.cols;
    pt_append(packed.name, sizeof packed.name, MXFP4_CODES);
    packed.transposed = false;
    packed.shape = (struct pt_shape){plain.stacked * outputs, inputs};
    packed.first_output += plain.first_input / inputs * outputs;
    packed.first_input = 0;
    return packed;
}

static const char *name_of(const struct pt_saved_weight *weight)
{
    return pt_safetensors_tensor(weight->files, weight->index)->name;
}

static bool has_type(const struct pt_safetensors *files, int index, const char *type)
{
    return !strcmp(pt_safetensors_raw(files, index).type, type);
}

static void name_scales(const struct pt_saved_weight *weight, char scales[NAME_SIZE])
{
    const char *name = name_of(weight);
    if (weight->quantization.method == PT_MXFP4)
        snprintf(scales, NAME_SIZE, "%.*s" MXFP4_SCALES, (int)(strlen(name) - strlen(MXFP4_CODES)),
                 name);
    else
        snprintf(scales, NAME_SIZE, "%.400s" FP8_SCALES, name);
}

struct pt_saved_weight pt_saved_weight_of(struct pt_safetensors *files, int index,
                                          const struct pt_storage *storage,
                                          const struct pt_quantization *quantization)
{
    struct pt_saved_weight weight = {.files = files, .index = index, .storage = *storage};
    /* Either leaves some tensors plain, and a widened model often keeps its old config. */
    if (quantization->method == PT_MXFP4 ? pt_ends_with(storage->name, MXFP4_CODES)
                                         : has_type(files, index, "F8_E4M3"))
        weight.quantization = *quantization;
    char scales[NAME_SIZE];
    name_scales(&weight, scales);
    weight.scales = pt_safetensors_find(files, scales);
    return weight;
}

static int64_t matrix_rows(const struct pt_saved_weight *weight)
{
    return weight->storage.shape.rows / pt_max(weight->storage.stacked, 1);
}

/* The row of the scales that a row of the weight has. */
static int64_t scale_row(const struct pt_saved_weight *weight, int64_t row)
{
    int64_t rows = matrix_rows(weight), block = weight->quantization.block_rows;
    return row / rows * pt_ceil_div(rows, block) + row % rows / block;
}

static struct pt_shape shape_of_scales(const struct pt_saved_weight *weight)
{
    struct pt_shape shape = weight->storage.shape;
    return (struct pt_shape){scale_row(weight, shape.rows),
                             pt_ceil_div(shape.cols, weight->quantization.block_cols)};
}

static int check_shape(const struct pt_safetensors *files, int index, struct pt_shape shape,
                       const char *directory, struct pt_error *error)
{
    const struct pt_stored_tensor *stored = pt_safetensors_tensor(files, index);
    if (stored->rows == shape.rows && stored->cols == shape.cols)
        return 0;
    return pt_refuse(error,
                     "%s in %s is %lld by %lld, but config.json makes it %lld by %lld; use "
                     "the config that the weights were saved with",
                     stored->name, directory, (long long)stored->rows, (long long)stored->cols,
                     (long long)shape.rows, (long long)shape.cols);
}

static int refuse_type(const struct pt_saved_weight *weight, int index, const char *directory,
                       const char *fault, struct pt_error *error)
{
    return pt_refuse(error, "%s in %s has type %s, %s; " SAME_REVISION,
                     pt_safetensors_tensor(weight->files, index)->name, directory,
                     pt_safetensors_raw(weight->files, index).type, fault);
}

static bool has_exponents(const struct pt_saved_weight *weight)
{
    return has_type(weight->files, weight->scales, "U8") ||
           has_type(weight->files, weight->scales, "F8_E8M0");
}

static int check_mxfp4_codes(const struct pt_saved_weight *weight, const char *directory,
                             struct pt_error *error)
{
    struct pt_shape shape = weight->storage.shape;
    int block = weight->quantization.block_cols;
    if (!has_type(weight->files, weight->index, "U8"))
        return refuse_type(weight, weight->index, directory, "where MXFP4 has U8", error);
    if (!has_exponents(weight))
        return refuse_type(weight, weight->scales, directory, "where MXFP4 has U8", error);
    if (shape.cols % block)
        return pt_refuse(error,
                         "%s in %s has blocks of %d inputs, but config.json gives it %lld; use "
                         "the config that the weights were saved with",
                         name_of(weight), directory, block, (long long)shape.cols);
    struct pt_shape packed = {shape.rows * (shape.cols / block), block / 2};
    return check_shape(weight->files, weight->index, packed, directory, error);
}

int pt_saved_weight_check(const struct pt_saved_weight *weight, const char *directory,
                          struct pt_error *error)
{
    const struct pt_safetensors *files = weight->files;
    enum pt_quantization_method method = weight->quantization.method;
    if (!method && has_type(files, weight->index, "F8_E4M3"))
        return refuse_type(weight, weight->index, directory,
                           "but config.json has no quantization_config for fp8", error);
    if (!method && weight->scales >= 0)
        return refuse_type(weight, weight->index, directory, "but the scales of F8_E4M3", error);
    if (method && weight->scales < 0) {
        char scales[NAME_SIZE];
        name_scales(weight, scales);
        return pt_refuse(error, "the weights in %s lack the scales %s; " SAME_REVISION, directory,
                         scales);
    }
    if (method == PT_MXFP4
            ? check_mxfp4_codes(weight, directory, error)
            : check_shape(files, weight->index, weight->storage.shape, directory, error))
        return -1;
    return method ? check_shape(files, weight->scales, shape_of_scales(weight), directory, error)
                  : 0;
}

/* A box of a tensor of bytes, taken as a matrix that is `width` wide. */
static int read_bytes(const struct pt_safetensors *files, int index, int64_t width,
                      const struct pt_stored_box *box, uint8_t *bytes, struct pt_error *error)
{
    struct pt_raw_tensor raw = pt_safetensors_raw(files, index);
    int64_t offset = raw.offset + box->first_row * width + box->first_col;
    if (box->cols == width)
        return pt_file_read(raw.file, offset, bytes, box->rows * width, error);
    for (int64_t row = 0; row < box->rows; row++)
        if (pt_file_read(raw.file, offset + row * width, bytes + row * box->cols, box->cols, error))
            return -1;
    return 0;
}

static float e8m0_to_float(int code)
{
    return code == 0xff ? NAN : ldexpf(1, code - 127);
}

/* It has no infinities. */
static float e4m3_to_float(int code)
{
    int exponent = code >> 3 & 15, fraction = code & 7;
    float magnitude =
        exponent ? ldexpf((float)(8 + fraction), exponent - 10) : ldexpf((float)fraction, -9);
    return (code & 0x7f) == 0x7f ? NAN : code & 0x80 ? -magnitude : magnitude;
}

static float e2m1_to_float(int code)
{
    static const float magnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    return code & 8 ? -magnitudes[code & 7] : magnitudes[code & 7];
}

/* What a box of the widened tensor is made from. */
struct encoded_box {
    int shift; /* of a column, to give its byte: 1 where two share one */
    struct pt_stored_box code_box, scale_box;
    uint8_t *codes;
    float *scales;
};

/* The groups of `size` columns that a box touches. */
static struct pt_stored_box group_columns(const struct pt_stored_box *box, int64_t size)
{
    int64_t first = box->first_col / size, end = pt_ceil_div(box->first_col + box->cols, size);
    return (struct pt_stored_box){box->first_row, box->rows, first, end - first};
}

static int read_scales(const struct pt_saved_weight *weight, const struct encoded_box *encoded,
                       struct pt_error *error)
{
    const struct pt_stored_box *box = &encoded->scale_box;
    if (!has_exponents(weight))
        return pt_safetensors_read(weight->files, weight->scales, box, encoded->scales, error);
    uint8_t *bytes = (uint8_t *)encoded->scales;
    if (read_bytes(weight->files, weight->scales, shape_of_scales(weight).cols, box, bytes, error))
        return -1;
    /* Going backwards needs no second buffer. */
    for (int64_t i = box->rows * box->cols - 1; i >= 0; i--)
        encoded->scales[i] = e8m0_to_float(bytes[i]);
    return 0;
}

/* The caller frees the codes and the scales, even if this fails. */
static int read_encoded(const struct pt_saved_weight *weight, const struct pt_stored_box *box,
                        struct encoded_box *encoded, struct pt_error *error)
{
    struct pt_stored_box *codes = &encoded->code_box, *scales = &encoded->scale_box;
    encoded->shift = weight->quantization.method == PT_MXFP4;
    *codes = group_columns(box, 1 << encoded->shift);
    *scales = group_columns(box, weight->quantization.block_cols);
    scales->first_row = scale_row(weight, box->first_row);
    scales->rows = scale_row(weight, box->first_row + box->rows - 1) + 1 - scales->first_row;
    encoded->codes = malloc(codes->rows * codes->cols);
    encoded->scales = malloc(scales->rows * scales->cols * sizeof *encoded->scales);
    if (!encoded->codes || !encoded->scales)
        return pt_out_of_memory(error);
    if (read_bytes(weight->files, weight->index, weight->storage.shape.cols >> encoded->shift,
                   codes, encoded->codes, error))
        return -1;
    return read_scales(weight, encoded, error);
}

static int widen(const struct pt_saved_weight *weight, const struct pt_stored_box *box,
                 const struct encoded_box *encoded, float *values, struct pt_error *error)
{
    float table[2][256]; /* what a byte gives an even column, and an odd one */
    for (int byte = 0; byte < 256; byte++) {
        table[0][byte] = encoded->shift ? e2m1_to_float(byte & 15) : e4m3_to_float(byte);
        table[1][byte] = encoded->shift ? e2m1_to_float(byte >> 4) : table[0][byte];
    }
    const struct pt_stored_box *code_box = &encoded->code_box, *scale_box = &encoded->scale_box;
    int64_t block = weight->quantization.block_cols, end = box->first_col + box->cols;
    for (int64_t row = box->first_row; row < box->first_row + box->rows; row++) {
        const uint8_t *codes = encoded->codes + (row - box->first_row) * code_box->cols;
        const float *scale =
            encoded->scales + (scale_row(weight, row) - scale_box->first_row) * scale_box->cols;
        int64_t next_block = (scale_box->first_col + 1) * block;
        for (int64_t col = box->first_col; col < end; col++, values++) {
            if (col == next_block) {
                scale++;
                next_block += block;
            }
            *values = table[col & 1][codes[(col >> encoded->shift) - code_box->first_col]] * *scale;
            if (!isfinite(*values))
                return pt_refuse(error,
                                 "%s: tensor %s, times its scale, is NaN or infinite at row %lld, "
                                 "column %lld; download or copy it again",
                                 pt_safetensors_raw(weight->files, weight->index).file->path,
                                 name_of(weight), (long long)row, (long long)col);
        }
    }
    return 0;
}

int pt_saved_weight_read(const struct pt_saved_weight *weight, const struct pt_stored_box *box,
                         float *values, struct pt_error *error)
{
    if (!weight->quantization.method)
        return pt_safetensors_read(weight->files, weight->index, box, values, error);
    struct encoded_box encoded;
    bool failed =
        read_encoded(weight, box, &encoded, error) || widen(weight, box, &encoded, values, error);
    free(encoded.codes);
    free(encoded.scales);
    return failed ? -1 : 0;
}
