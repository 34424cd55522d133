/* SwiGLU and GELU. */
#include "kernels/cpu/operations.h"

/* As (1 + tanh(u)) / 2 = sigmoid(2 u), GELU is x * sigmoid(LINEAR * x + CUBIC * x^3). */
#define GELU_LINEAR 1.5957691216F /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (0.044715F * GELU_LINEAR)

PT_INLINE float sigmoid(float x)
{
    return 1 / (1 + pt_exp(-x));
}

PT_INLINE float gelu_gate(float x)
{
    return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
}

PT_LOOP(swiglu_row, const struct pt_activation *op, int64_t row)
{
    int64_t cols = op->out.cols;
    const float *gate = pt_row(op->x, row), *up = gate + cols;
    float *out = pt_row(op->out, row);
#pragma omp simd
    for (int64_t i = 0; i < cols; i++)
        out[i] = gate[i] * sigmoid(gate[i]) * up[i];
}

PT_LOOP(swiglu_backward_row, const struct pt_activation_backward *op, int64_t row)
{
    int64_t cols = op->dout.cols;
    const float *gate = pt_row(op->x, row), *up = gate + cols, *dout = pt_row(op->dout, row);
    float *dgate = pt_row(op->dx, row), *dup = dgate + cols;
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        float s = sigmoid(gate[i]), silu = gate[i] * s;
        dgate[i] = dout[i] * up[i] * (s + silu * (1 - s));
        dup[i] = dout[i] * silu;
    }
}

PT_LOOP(gelu_row, const struct pt_activation *op, int64_t row)
{
    int64_t cols = op->out.cols;
    const float *x = pt_row(op->x, row);
    float *out = pt_row(op->out, row);
#pragma omp simd
    for (int64_t i = 0; i < cols; i++)
        out[i] = x[i] * gelu_gate(x[i]);
}

PT_LOOP(gelu_backward_row, const struct pt_activation_backward *op, int64_t row)
{
    int64_t cols = op->dout.cols;
    const float *x = pt_row(op->x, row), *dout = pt_row(op->dout, row);
    float *dx = pt_row(op->dx, row);
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        float s = gelu_gate(x[i]), slope = GELU_LINEAR + 3 * GELU_CUBIC * x[i] * x[i];
        dx[i] = dout[i] * (s + x[i] * s * (1 - s) * slope);
    }
}

void pt_cpu_activation(struct pt_device *device, const struct pt_activation *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, op->kind == PT_SWIGLU ? swiglu_row : gelu_row,
               op);
}

void pt_cpu_activation_backward(struct pt_device *device, const struct pt_activation_backward *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols,
               op->kind == PT_SWIGLU ? swiglu_backward_row : gelu_backward_row, op);
}
