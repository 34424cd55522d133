/* Fill, copy, add, scale, dropout and the outer product. */
#include "kernels/dropout.h"
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* `bits` is the element, repeated to 32 bits if it is narrower. */
template <typename T>
static PT_DEVICE void fill_bits(const pt_tensor &out, uint32_t bits)
{
    const word_span<T> span(out);
    const uint4 word = {bits, bits, bits, bits};
    for_each_item(span.words, [&](int64_t i) { store_16_bytes(span.word(i), word); });
    for_each_item(span.loose, [&](int64_t i) { span.loose_element(i) = (T)bits; });
}

static __global__ void fill_kernel(pt_tensor out, float value)
{
    if (out.type == PT_BF16)
        fill_bits<uint16_t>(out, pack_bf16(value, value));
    else
        fill_bits<uint32_t>(out, __float_as_uint(value));
}

void pt_gpu_fill(pt_device *device, pt_tensor out, float value)
{
    pt_gpu_check_type(device, out, "fill");
    int64_t words = pt_ceil_div(pt_tensor_bytes(out), 16);
    int threads = threads_for(words, 1);
    run(device, "fill", kernel<fill_kernel>, per_row(device, pt_ceil_div(words, threads), threads),
        out, value);
}

static __global__ void copy_kernel(pt_tensor out, pt_tensor x)
{
    for_each_vector(
        out, [&](int64_t row, int64_t col) { store_any(out, row, col, load_any(x, row, col)); });
}

static __global__ void copy_table_kernel(pt_tensor out, pt_tensor x)
{
    for_each_item(x.rows * x.cols,
                  [&](int64_t i) { *at<int32_t>(out, 0, i) = *at<int32_t>(x, 0, i); });
}

void pt_gpu_copy(pt_device *device, pt_tensor out, pt_tensor x)
{
    if (out.type == PT_INT32 && x.type == PT_INT32) {
        run(device, "copy", kernel<copy_table_kernel>, per_item(device, pt_tensor_count(x)), out,
            x);
        return;
    }
    pt_gpu_check_type(device, out, "copy");
    pt_gpu_check_type(device, x, "copy");
    run(device, "copy", kernel<copy_kernel>, per_vector(device, out), out, x);
}

template <typename T>
static __global__ void add_kernel(pt_add op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        store(at<T>(op.out, row, col), load(at<T>(op.a, row, col)) + load(at<T>(op.b, row, col)));
    });
}

void pt_gpu_add(pt_device *device, const pt_add *op)
{
    pt_gpu_check_type(device, op->out, "add");
    run(device, "add",
        op->out.type == PT_BF16 ? kernel<add_kernel<bf16>> : kernel<add_kernel<float>>,
        per_vector(device, op->out), *op);
}

static __global__ void scale_kernel(pt_scale op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        store(at(op.out, row, col), op.factor * load(at(op.x, row, col)));
    });
}

void pt_gpu_scale(pt_device *device, const pt_scale *op)
{
    run(device, "scale", kernel<scale_kernel>, per_vector(device, op->out), *op);
}

static __global__ void dropout_kernel(pt_dropout op, pt_dropout_rate rate)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const vector x = load(at(op.x, row, col));
        const int token = op.first_row + (int)row;
        const uint32_t seed = pt_dropout_row_seed(
            op.mask, pt_dropout_head_seed(op.mask, token / op.length, 0), token % op.length);
        store(at(op.out, row, col),
              x * generate([&](int i) { return pt_dropout_factor(rate, seed, (int)col + i); }));
    });
}

void pt_gpu_dropout(pt_device *device, const pt_dropout *op)
{
    run(device, "dropout", kernel<dropout_kernel>, per_vector(device, op->out), *op,
        pt_dropout_rate_of(op->mask.probability));
}

static __global__ void outer_product_kernel(pt_matmul op)
{
    const bool empty = op.a.rows == 0 || op.a.cols == 0;
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        vector sum = empty ? vector{} : to_float(*at(op.a, 0, row)) * load(at(op.b, 0, col));
        if (op.bias.data)
            sum = sum + load(at(op.bias, 0, col));
        store_any(op.out, row, col, op.accumulate ? sum + load_any(op.out, row, col) : sum);
    });
}

void pt_gpu_outer_product(pt_device *device, const pt_matmul *op)
{
    run(device, "matmul", kernel<outer_product_kernel>, per_vector(device, op->out), *op);
}
