/* SiLU and GELU, plain or gated, and the clamped SwiGLU. */
#include "kernels/cpu/operations.h"

/* As (1 + tanh(u)) / 2 = sigmoid(2 u), GELU is x * sigmoid(LINEAR * x + CUBIC * x^3). */
#define GELU_LINEAR 1.5957691216F /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (0.044715F * GELU_LINEAR)
#define NORMAL_PEAK 0.3989422804F /* 1 / sqrt(2 pi) */

/* A function and its derivative at one point. Inlining drops whichever is not used. */
struct point {
    float value, slope;
};

/* x * sigmoid(u), given u and its derivative. */
PT_INLINE struct point swish(float x, float u, float du)
{
    float s = pt_sigmoid(u), value = x * s;
    return (struct point){value, s + value * (1 - s) * du};
}

/* The normal tail is Abramowitz and Stegun's 7.1.26, within 1e-7: erff() would not vectorise. */
PT_INLINE struct point exact_gelu(float x)
{
    float t = 1 / (1 + 0.3275911F * (float)M_SQRT1_2 * fabsf(x)), bell = pt_exp(-0.5F * x * x);
    float series = 1.421413741F + t * (-1.453152027F + t * 1.061405429F);
    float tail = 0.5F * bell * t * (0.254829592F + t * (-0.284496736F + t * series));
    float below = x < 0 ? tail : 1 - tail;
    return (struct point){x * below, below + x * NORMAL_PEAK * bell};
}

PT_INLINE struct point evaluate(enum pt_activation_kind kind, float x)
{
    if (kind == PT_GELU_ERF)
        return exact_gelu(x);
    if (kind == PT_GELU_TANH)
        return swish(x, x * (GELU_LINEAR + GELU_CUBIC * x * x),
                     GELU_LINEAR + 3 * GELU_CUBIC * x * x);
    return swish(x, x, 1);
}

PT_INLINE void forward(enum pt_activation_kind kind, const struct pt_activation *op, int64_t row)
{
    int64_t cols = op->out.cols;
    const float *x = pt_row(op->x, row);
    float *out = pt_row(op->out, row);
#pragma omp simd
    for (int64_t i = 0; i < cols; i++)
        out[i] = evaluate(kind, x[i]).value;
    if (op->x.cols > cols)
        pt_multiply(out, x + cols, cols);
}

PT_INLINE void backward(enum pt_activation_kind kind, const struct pt_activation_backward *op,
                        int64_t row)
{
    int64_t cols = op->dout.cols;
    const float *x = pt_row(op->x, row), *dout = pt_row(op->dout, row);
    float *dx = pt_row(op->dx, row);
    if (op->x.cols == cols) {
#pragma omp simd
        for (int64_t i = 0; i < cols; i++)
            dx[i] = dout[i] * evaluate(kind, x[i]).slope;
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        float gate = evaluate(kind, x[i]).value, slope = evaluate(kind, x[i]).slope;
        dx[i] = dout[i] * x[cols + i] * slope;
        dx[cols + i] = dout[i] * gate;
    }
}

/* Both let NaN through. */
PT_INLINE float at_most(float x, float limit)
{
    return x > limit ? limit : x;
}

PT_INLINE float within(float x, float limit)
{
    return x < -limit ? -limit : at_most(x, limit);
}

PT_INLINE void clamped_forward(const struct pt_activation *op, int64_t row)
{
    int64_t cols = op->out.cols;
    const float *x = pt_row(op->x, row);
    float *out = pt_row(op->out, row);
    float alpha = (float)op->function.alpha, limit = (float)op->function.limit;
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        float gate = at_most(x[2 * i], limit);
        out[i] = swish(gate, alpha * gate, alpha).value * (within(x[2 * i + 1], limit) + 1);
    }
}

/* As with PyTorch's clamp, the gradient passes at the limit itself. */
PT_INLINE void clamped_backward(const struct pt_activation_backward *op, int64_t row)
{
    int64_t cols = op->dout.cols;
    const float *x = pt_row(op->x, row), *dout = pt_row(op->dout, row);
    float *dx = pt_row(op->dx, row);
    float alpha = (float)op->function.alpha, limit = (float)op->function.limit;
#pragma omp simd
    for (int64_t i = 0; i < cols; i++) {
        float gate = at_most(x[2 * i], limit), up = within(x[2 * i + 1], limit);
        float dgate = dout[i] * (up + 1) * swish(gate, alpha * gate, alpha).slope;
        float dup = dout[i] * swish(gate, alpha * gate, alpha).value;
        dx[2 * i] = gate == x[2 * i] ? dgate : 0;
        dx[2 * i + 1] = up == x[2 * i + 1] ? dup : 0;
    }
}

/* Each call names its kind, so that its loop has no branch. */
PT_LOOP(forward_row, const struct pt_activation *op, int64_t row)
{
    if (op->function.kind == PT_SILU)
        forward(PT_SILU, op, row);
    else if (op->function.kind == PT_GELU_TANH)
        forward(PT_GELU_TANH, op, row);
    else if (op->function.kind == PT_GELU_ERF)
        forward(PT_GELU_ERF, op, row);
    else
        clamped_forward(op, row);
}

PT_LOOP(backward_row, const struct pt_activation_backward *op, int64_t row)
{
    if (op->function.kind == PT_SILU)
        backward(PT_SILU, op, row);
    else if (op->function.kind == PT_GELU_TANH)
        backward(PT_GELU_TANH, op, row);
    else if (op->function.kind == PT_GELU_ERF)
        backward(PT_GELU_ERF, op, row);
    else
        clamped_backward(op, row);
}

void pt_cpu_activation(struct pt_device *device, const struct pt_activation *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, forward_row, op);
}

void pt_cpu_activation_backward(struct pt_device *device, const struct pt_activation_backward *op)
{
    pt_cpu_for(device, op->x.rows, 2 * op->x.cols, backward_row, op);
}
