/* Clipping, AdamW and the rounding of the weights, in one pass over the optimizer's state. */
#include <float.h>

#include "kernels/compact.h"
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* A thread's share. With a whole vector of fp32, a warp's stores would fill half sectors. */
constexpr int QUAD = 4;

namespace
{

struct rule {
    bool applies;
    float clip, decay, step, unbias, beta1, beta2, epsilon;

    PT_DEVICE explicit rule(const pt_adamw &op)
        : decay(1 - op.lr * op.weight_decay), step(op.lr / op.correction1),
          unbias(1 / sqrtf(op.correction2)), beta1(op.beta1), beta2(op.beta2), epsilon(op.epsilon)
    {
        const float sum_squares = *at<float>(op.sum_squares, 0);
        applies = fabsf(sum_squares) <= FLT_MAX && fabsf(*at<float>(op.loss, 0)) <= FLT_MAX;
        clip = op.clip > 0 ? fminf(1, op.clip / (sqrtf(sum_squares) + 1e-6F)) : 1;
    }

    PT_DEVICE void operator()(float &weight, float &exp_avg, float &exp_avg_sq,
                              float gradient) const
    {
        const float g = clip * gradient;
        exp_avg = beta1 * exp_avg + (1 - beta1) * g;
        exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * g * g;
        weight = weight * decay - step * exp_avg / (sqrtf(exp_avg_sq) * unbias + epsilon);
    }
};

/* A thread's share of an array of 16-bit elements, which moves as one word. */
template <typename T>
struct alignas(8) halves {
    T of[QUAD];
};

using high_halves = halves<uint16_t>;
using low_halves = halves<int16_t>;

} // namespace

static __global__ void adamw_kernel(pt_adamw op)
{
    const rule update(op);
    if (!update.applies)
        return;
    for_each_item(op.gradient.cols / QUAD, [&](int64_t i) {
        auto quad = [&](const pt_tensor &tensor) { return at<float4>(tensor, 0, i); };
        float4 w = *quad(op.master), m = *quad(op.exp_avg), v = *quad(op.exp_avg_sq);
        const float4 g = *quad(op.gradient);
        update(w.x, m.x, v.x, g.x);
        update(w.y, m.y, v.y, g.y);
        update(w.z, m.z, v.z, g.z);
        update(w.w, m.w, v.w, g.w);
        store(quad(op.exp_avg), m);
        store(quad(op.exp_avg_sq), v);
        store(quad(op.master), w);
        if (op.weights.type == PT_BF16)
            *at<uint2>(op.weights, 0, i) = {pack_bf16(w.x, w.y), pack_bf16(w.z, w.w)};
    });
}

static __global__ void compact_adamw_kernel(pt_adamw op)
{
    const rule update(op);
    if (!update.applies)
        return;
    for_each_item(op.gradient.cols / QUAD, [&](int64_t i) {
        auto quad = [&](const pt_tensor &tensor) { return at<high_halves>(tensor, 0, i); };
        high_halves w = *quad(op.weights), m = *quad(op.exp_avg), v = *quad(op.exp_avg_sq);
        low_halves low = *at<low_halves>(op.remainder, 0, i);
        const vector g = load_first<QUAD>(at<float>(op.gradient, 0, i * QUAD));
        const int64_t index = pt_index_of(op.indices, i * QUAD);
        PT_UNROLL
        for (int j = 0; j < QUAD; j++) {
            float weight = pt_compact_join(w.of[j], low.of[j]);
            float exp_avg = pt_compact_join(m.of[j], 0), exp_avg_sq = pt_compact_join(v.of[j], 0);
            update(weight, exp_avg, exp_avg_sq, g[j]);
            const uint32_t noise = pt_compact_noise(op.key, index + j);
            m.of[j] = pt_compact_high(exp_avg, noise);
            v.of[j] = pt_compact_high(exp_avg_sq, noise >> 16);
            w.of[j] = pt_compact_high(weight, PT_TO_NEAREST);
            low.of[j] = pt_compact_low(weight);
        }
        *quad(op.exp_avg) = m;
        *quad(op.exp_avg_sq) = v;
        *quad(op.weights) = w;
        *at<low_halves>(op.remainder, 0, i) = low;
    });
}

static shape per_quad(const pt_device *device, const pt_tensor &tensor)
{
    return per_row(device, pt_ceil_div(tensor.cols / QUAD, BLOCK), BLOCK);
}

void pt_gpu_adamw(pt_device *device, const pt_adamw *op)
{
    pt_gpu_check_type(device, op->weights, "adamw");
    run(device, "adamw", op->remainder.data ? kernel<compact_adamw_kernel> : kernel<adamw_kernel>,
        per_quad(device, op->gradient), *op);
}

static __global__ void pack_state_kernel(pt_pack_state op)
{
    for_each_item(op.wide.cols / QUAD, [&](int64_t i) {
        const vector wide = load_first<QUAD>(at<float>(op.wide, 0, i * QUAD));
        high_halves high;
        low_halves low;
        PT_UNROLL
        for (int j = 0; j < QUAD; j++) {
            high.of[j] = pt_compact_high(wide[j], PT_TO_NEAREST);
            low.of[j] = pt_compact_low(wide[j]);
        }
        *at<high_halves>(op.high, 0, i) = high;
        if (op.low.data)
            *at<low_halves>(op.low, 0, i) = low;
    });
}

static __global__ void unpack_state_kernel(pt_pack_state op)
{
    for_each_item(op.wide.cols / QUAD, [&](int64_t i) {
        const high_halves high = *at<high_halves>(op.high, 0, i);
        const low_halves low = op.low.data ? *at<low_halves>(op.low, 0, i) : low_halves{};
        auto element = [&](int j) { return pt_compact_join(high.of[j], low.of[j]); };
        store(at<float4>(op.wide, 0, i), float4{element(0), element(1), element(2), element(3)});
    });
}

void pt_gpu_pack_state(pt_device *device, const pt_pack_state *op)
{
    run(device, "pack_state", op->unpack ? kernel<unpack_state_kernel> : kernel<pack_state_kernel>,
        per_quad(device, op->wide), *op);
}
