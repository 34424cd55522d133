/*
 * The activations that the quantiser computes too. It must get the same bits, so each product that
 * is added to is an fmaf(), which leaves the compiler no choice of what to fuse.
 */
#ifndef PENTAD_KERNELS_GPU_ACTIVATION_CUH
#define PENTAD_KERNELS_GPU_ACTIVATION_CUH

#include "kernels/gpu/grid.cuh"

namespace pt
{

PT_DEVICE float sigmoid(float x)
{
    return fast_reciprocal(1 + fast_exp(-x));
}

/* Each function is x * gate(x). */
struct silu {
    static PT_DEVICE float gate(float x)
    {
        return sigmoid(x);
    }

    static PT_DEVICE float slope(float x)
    {
        const float s = sigmoid(x);
        return s * fmaf(x, 1 - s, 1);
    }
};

/*
 * GELU's (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision in the negative tail, where
 * the hardware's tanh has none left. Here 2u = x (LINEAR + CUBIC x^2).
 */
struct tanh_gelu {
    static constexpr float LINEAR = 1.5957691216057308F; /* 2 sqrt(2 / pi) */
    static constexpr float CUBIC = 0.044715F * LINEAR;

    static PT_DEVICE float gate(float x)
    {
        return sigmoid(x * fmaf(CUBIC * x, x, LINEAR));
    }

    /* The gate and 1 minus it are each a quotient: a subtraction's error would be scaled by x^3. */
    static PT_DEVICE float slope(float x)
    {
        const float tail = fast_exp(-fabsf(x) * fmaf(CUBIC * x, x, LINEAR));
        const float larger = fast_reciprocal(1 + tail), smaller = tail * larger;
        return fmaf(larger * smaller * x, fmaf(3 * CUBIC * x, x, LINEAR), x > 0 ? larger : smaller);
    }
};

/* `up` counts only if the activation is `gated`. */
template <typename Function>
struct activation {
    static PT_DEVICE vector forward(const vector &x, bool gated, const vector &up)
    {
        const vector out = generate([&](int i) { return x[i] * Function::gate(x[i]); });
        return gated ? out * up : out;
    }

    static PT_DEVICE vector dx(const vector &x, bool gated, const vector &up, const vector &dout)
    {
        return (gated ? dout * up : dout) * generate([&](int i) { return Function::slope(x[i]); });
    }

    static PT_DEVICE vector dup(const vector &x, const vector &dout)
    {
        return dout * x * generate([&](int i) { return Function::gate(x[i]); });
    }
};

} // namespace pt

#endif
