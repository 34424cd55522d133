/*
 * usage: narrow RECIPE TOKENS INPUTS OUTPUTS
 *
 * One linear layer on the cpu backend, for narrow.py. It reads x, the weight and dy in fp32. It
 * writes each operand's elements, block scales and tensor scale, and then y, dx and dweight, each
 * after its size in bytes as an int64_t.
 */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/backend.h"

static void *zeros(int64_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

static void put(const void *data, int64_t bytes)
{
    if (fwrite(&bytes, sizeof bytes, 1, stdout) != 1 ||
        fwrite(data, 1, bytes, stdout) != (size_t)bytes)
        abort();
}

static struct pt_tensor matrix(int64_t rows, int64_t cols)
{
    return pt_tensor_at(zeros(rows * cols * pt_dtype_size(PT_FP32)), PT_FP32, rows, cols);
}

static struct pt_narrow room_for(struct pt_narrow_format format, int64_t rows, int64_t cols)
{
    return pt_narrow_at(zeros(pt_narrow_layout_of(format, rows, cols).bytes), format, rows, cols);
}

int main(int argc, char **argv)
{
    const struct pt_backend *cpu;
    struct pt_device *device;
    struct pt_error error = {.message = "usage: narrow RECIPE TOKENS INPUTS OUTPUTS"};
    enum pt_dtype dtype;
    enum pt_recipe recipe;
    if (argc != 5 || !pt_precision_parse(argv[1], &dtype, &recipe) || !recipe ||
        pt_backend_load("cpu", &cpu, &error) ||
        cpu->device->open(&(struct pt_device_options){.local_size = 1}, &device, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    int64_t tokens = strtol(argv[2], NULL, 10), inputs = strtol(argv[3], NULL, 10),
            outputs = strtol(argv[4], NULL, 10);
    const int64_t shapes[][2] = {{tokens, inputs}, {outputs, inputs}, {tokens, outputs}};
    const struct pt_narrow_format *formats = pt_recipes[recipe].formats;
    struct pt_narrow operands[PT_MATMUL_OPERANDS];
    for (int i = 0; i < PT_MATMUL_OPERANDS; i += 2) {
        struct pt_tensor x = matrix(shapes[i / 2][0], shapes[i / 2][1]);
        struct pt_quantize op = {
            .out = operands[i] = room_for(formats[i], x.rows, x.cols),
            .transposed = operands[i + 1] = room_for(formats[i + 1], x.cols, x.rows),
            .x = x,
            .rounding = {.key = 7, .first_sample = 3, .length = 8, .runs = {{0, 100}}},
        };
        if (fread(x.data, pt_tensor_bytes(x), 1, stdin) != 1)
            abort();
        cpu->compute->quantize(device, &op);
        free(x.data);
    }
    for (const struct pt_narrow *x = operands; x < operands + PT_MATMUL_OPERANDS; x++) {
        struct pt_narrow_layout layout = pt_narrow_layout_of(x->format, x->rows, x->depth);
        put(x->data, x->rows * layout.row_bytes);
        put(x->scales, layout.scale_bytes);
        put(x->tensor_scale, sizeof *x->tensor_scale);
    }
    const enum pt_matmul_operand pairs[][2] = {
        {PT_INPUT, PT_WEIGHT}, {PT_GRADIENT, PT_WEIGHT_T}, {PT_GRADIENT_T, PT_INPUT_T}};
    for (int i = 0; i < 3; i++) {
        struct pt_narrow_matmul op = {.a = operands[pairs[i][0]], .b = operands[pairs[i][1]]};
        op.out = matrix(op.a.rows, op.b.rows);
        cpu->compute->narrow_matmul(device, &op);
        put(op.out.data, pt_tensor_bytes(op.out));
        free(op.out.data);
    }
    for (int i = 0; i < PT_MATMUL_OPERANDS; i++)
        free(operands[i].data);
    cpu->device->close(device);
    return 0;
}
