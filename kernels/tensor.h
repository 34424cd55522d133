/* The one type through which the worker names device memory. */
#ifndef PENTAD_KERNELS_TENSOR_H
#define PENTAD_KERNELS_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

#include "common/recipe.h"

/*
 * A row-major matrix, or a window on one. A vector is one row. It owns nothing, and the host
 * never dereferences `data`. An optional operand is left out by leaving `data` NULL.
 */
struct pt_tensor {
    void *data;
    enum pt_dtype type;
    int64_t rows, cols;
    int64_t stride; /* elements from one row to the next */
};

static inline struct pt_tensor pt_tensor_at(void *data, enum pt_dtype type, int64_t rows,
                                            int64_t cols)
{
    struct pt_tensor tensor = {data, type, rows, cols, cols};
    return tensor;
}

static inline int64_t pt_tensor_count(struct pt_tensor tensor)
{
    return tensor.rows * tensor.cols;
}

static inline int64_t pt_tensor_bytes(struct pt_tensor tensor)
{
    return pt_tensor_count(tensor) * pt_dtype_size(tensor.type);
}

/* No gaps between the rows. */
static inline bool pt_tensor_dense(struct pt_tensor tensor)
{
    return tensor.rows <= 1 || tensor.stride == tensor.cols;
}

static inline struct pt_tensor pt_rows(struct pt_tensor tensor, int64_t first, int64_t count)
{
    tensor.data = (char *)tensor.data + first * tensor.stride * pt_dtype_size(tensor.type);
    tensor.rows = count;
    return tensor;
}

static inline struct pt_tensor pt_cols(struct pt_tensor tensor, int64_t first, int64_t count)
{
    tensor.data = (char *)tensor.data + first * pt_dtype_size(tensor.type);
    tensor.cols = count;
    return tensor;
}

/* The memory at the start of a dense tensor, in another shape. */
static inline struct pt_tensor pt_reshape(struct pt_tensor tensor, int64_t rows, int64_t cols)
{
    return pt_tensor_at(tensor.data, tensor.type, rows, cols);
}

/*
 * A quantised matrix, as pt_narrow_layout has it. With 4 bits, an even column is in the low half of
 * its byte. `data` is aligned to 16 bytes on a GPU, or NULL if the matrix is left out.
 */
struct pt_narrow {
    struct pt_narrow_format format;
    int64_t rows, depth; /* with the padding */
    void *data, *scales;
    float *tensor_scale;
};

static inline struct pt_narrow pt_narrow_at(void *memory, struct pt_narrow_format format,
                                            int64_t rows, int64_t cols)
{
    struct pt_narrow_layout layout = pt_narrow_layout_of(format, rows, cols);
    struct pt_narrow narrow = {format,
                               rows,
                               layout.depth,
                               memory,
                               (char *)memory + layout.scales,
                               (float *)(void *)((char *)memory + layout.tensor_scale)};
    return narrow;
}

#endif
