/* SwiGLU and GELU. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

static PT_DEVICE float sigmoid(float x)
{
    return fast_reciprocal(1 + fast_exp(-x));
}

static __global__ void swiglu_kernel(pt_activation op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const bf16 *x = at(op.x, row, col);
        const vector gate = load(x), up = load(x + op.out.cols);
        store(at(op.out, row, col),
              generate([&](int i) { return gate[i] * sigmoid(gate[i]) * up[i]; }));
    });
}

static __global__ void swiglu_backward_kernel(pt_activation_backward op)
{
    for_each_vector(op.dout, [&](int64_t row, int64_t col) {
        const bf16 *x = at(op.x, row, col);
        const vector gate = load(x), up = load(x + op.dout.cols);
        const vector dout = load(at(op.dout, row, col));
        const vector s = generate([&](int i) { return sigmoid(gate[i]); });
        const vector slope = generate([&](int i) { return s[i] * (1 + gate[i] * (1 - s[i])); });

        bf16 *dx = at(op.dx, row, col);
        store(dx, dout * up * slope);
        store(dx + op.dout.cols, dout * gate * s);
    });
}

/*
 * GELU's (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision in the negative tail, where
 * the hardware's tanh has none left. Here 2u = x (LINEAR + CUBIC x^2).
 */
constexpr float LINEAR = 1.5957691216057308F; /* 2 sqrt(2 / pi) */
constexpr float CUBIC = 0.044715F * LINEAR;

static PT_DEVICE float gelu_gate(float x)
{
    return sigmoid(x * (LINEAR + CUBIC * x * x));
}

/* The gate and 1 minus it are each a quotient: a subtraction's error would be scaled by x^3. */
static PT_DEVICE float gelu_slope(float x)
{
    const float tail = fast_exp(-fabsf(x) * (LINEAR + CUBIC * x * x));
    const float larger = fast_reciprocal(1 + tail), smaller = tail * larger;
    return (x > 0 ? larger : smaller) + larger * smaller * x * (LINEAR + 3 * CUBIC * x * x);
}

static __global__ void gelu_kernel(pt_activation op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const vector x = load(at(op.x, row, col));
        store(at(op.out, row, col), generate([&](int i) { return x[i] * gelu_gate(x[i]); }));
    });
}

static __global__ void gelu_backward_kernel(pt_activation_backward op)
{
    for_each_vector(op.dout, [&](int64_t row, int64_t col) {
        const vector x = load(at(op.x, row, col)), dout = load(at(op.dout, row, col));
        store(at(op.dx, row, col), generate([&](int i) { return dout[i] * gelu_slope(x[i]); }));
    });
}

void pt_gpu_activation(pt_device *device, const pt_activation *op)
{
    run(device, "activation", op->kind == PT_SWIGLU ? kernel<swiglu_kernel> : kernel<gelu_kernel>,
        per_vector(device, op->out), *op);
}

void pt_gpu_activation_backward(pt_device *device, const pt_activation_backward *op)
{
    run(device, "activation_backward",
        op->kind == PT_SWIGLU ? kernel<swiglu_backward_kernel> : kernel<gelu_backward_kernel>,
        per_vector(device, op->dout), *op);
}
