/* SiLU and GELU, plain or gated, and the clamped SwiGLU. */
#include "kernels/gpu/activation.cuh"

using namespace pt;

struct exact_gelu {
    static constexpr float NORMAL_PEAK = 0.3989422804F; /* 1 / sqrt(2 pi) */

    static PT_DEVICE float gate(float x)
    {
        return 0.5F * erfcf(-(float)M_SQRT1_2 * x);
    }

    static PT_DEVICE float slope(float x)
    {
        return gate(x) + x * NORMAL_PEAK * fast_exp(-0.5F * x * x);
    }
};

template <typename Function, bool Gated>
static __global__ void forward_kernel(pt_activation op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const vector x = load(at(op.x, row, col));
        const vector up = Gated ? load(at(op.x, row, op.out.cols + col)) : vector{};
        store(at(op.out, row, col), activation<Function>::forward(x, Gated, up));
    });
}

template <typename Function, bool Gated>
static __global__ void backward_kernel(pt_activation_backward op)
{
    for_each_vector(op.dout, [&](int64_t row, int64_t col) {
        const vector x = load(at(op.x, row, col)), dout = load(at(op.dout, row, col));
        const vector up = Gated ? load(at(op.x, row, op.dout.cols + col)) : vector{};
        store(at(op.dx, row, col), activation<Function>::dx(x, Gated, up, dout));
        if (Gated)
            store(at(op.dx, row, op.dout.cols + col), activation<Function>::dup(x, dout));
    });
}

/* A vector of gates and one of ups, which lie in turns, before and after the clamp. */
struct clamped {
    vector raw_gate, raw_up, gate, up;
    float alpha;

    /* The comparisons let NaN through, as fminf() would not. */
    PT_DEVICE clamped(const pt_activation_function &function, const bf16 *x)
        : alpha((float)function.alpha)
    {
        const vector low = load(x), high = load(x + VECTOR);
        const float limit = (float)function.limit;
        auto element = [&](int i) { return i < VECTOR ? low[i % VECTOR] : high[i % VECTOR]; };
        auto at_most = [&](float value) { return value > limit ? limit : value; };
        raw_gate = generate([&](int i) { return element(2 * i); });
        raw_up = generate([&](int i) { return element(2 * i + 1); });
        gate = generate([&](int i) { return at_most(raw_gate[i]); });
        up = generate([&](int i) { return raw_up[i] < -limit ? -limit : at_most(raw_up[i]); });
    }

    PT_DEVICE float swish(int i) const
    {
        return gate[i] * silu::gate(alpha * gate[i]);
    }

    /* Of the result with respect to element i of the two vectors as they lie. */
    PT_DEVICE float slope(int i) const
    {
        const int j = i / 2;
        if (i % 2)
            return up[j] == raw_up[j] ? swish(j) : 0;
        return gate[j] == raw_gate[j] ? (up[j] + 1) * silu::slope(alpha * gate[j]) : 0;
    }
};

static __global__ void clamped_kernel(pt_activation op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const clamped x(op.function, at(op.x, row, 2 * col));
        store(at(op.out, row, col), generate([&](int i) { return x.swish(i) * (x.up[i] + 1); }));
    });
}

static __global__ void clamped_backward_kernel(pt_activation_backward op)
{
    for_each_vector(op.dout, [&](int64_t row, int64_t col) {
        const clamped x(op.function, at(op.x, row, 2 * col));
        const vector dout = load(at(op.dout, row, col));
        PT_UNROLL
        for (int first = 0; first < 2 * VECTOR; first += VECTOR)
            store(at(op.dx, row, 2 * col + first),
                  generate([&](int i) { return dout[(first + i) / 2] * x.slope(first + i); }));
    });
}

struct activation_passes {
    listed<void (*)(pt_activation)> forward;
    listed<void (*)(pt_activation_backward)> backward;
};

template <typename Function>
static activation_passes passes_of(bool gated)
{
    if (gated)
        return {kernel<forward_kernel<Function, true>>, kernel<backward_kernel<Function, true>>};
    return {kernel<forward_kernel<Function, false>>, kernel<backward_kernel<Function, false>>};
}

static activation_passes passes_for(pt_activation_kind kind, bool gated)
{
    switch (kind) {
    case PT_SILU:
        return passes_of<silu>(gated);
    case PT_GELU_TANH:
        return passes_of<tanh_gelu>(gated);
    case PT_GELU_ERF:
        return passes_of<exact_gelu>(gated);
    case PT_CLAMPED_SWIGLU:
        break;
    }
    return {kernel<clamped_kernel>, kernel<clamped_backward_kernel>};
}

void pt_gpu_activation(pt_device *device, const pt_activation *op)
{
    run(device, "activation", passes_for(op->function.kind, op->x.cols > op->out.cols).forward,
        per_vector(device, op->out), *op);
}

void pt_gpu_activation_backward(pt_device *device, const pt_activation_backward *op)
{
    run(device, "activation_backward",
        passes_for(op->function.kind, op->x.cols > op->dout.cols).backward,
        per_vector(device, op->dout), *op);
}
