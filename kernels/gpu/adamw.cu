/* Clipping, AdamW and the rounding of the weights, in one pass over the optimizer's state. */
#include <float.h>

#include "kernels/gpu/grid.cuh"

using namespace pt;

/* A thread's share. With a whole vector of fp32, a warp's stores would fill half sectors. */
constexpr int QUAD = 4;

static __global__ void adamw_kernel(pt_adamw op)
{
    const float sum_squares = *at<float>(op.sum_squares, 0);
    if (!(fabsf(sum_squares) <= FLT_MAX && fabsf(*at<float>(op.loss, 0)) <= FLT_MAX))
        return;
    const float clip = op.clip > 0 ? fminf(1, op.clip / (sqrtf(sum_squares) + 1e-6F)) : 1;
    const float decay = 1 - op.lr * op.weight_decay;
    const float step = op.lr / op.correction1, unbias = 1 / sqrtf(op.correction2);
    auto update = [&](float &weight, float &exp_avg, float &exp_avg_sq, float gradient) {
        const float g = clip * gradient;
        exp_avg = op.beta1 * exp_avg + (1 - op.beta1) * g;
        exp_avg_sq = op.beta2 * exp_avg_sq + (1 - op.beta2) * g * g;
        weight = weight * decay - step * exp_avg / (sqrtf(exp_avg_sq) * unbias + op.epsilon);
    };

    for_each_item(op.master.rows * op.master.cols / QUAD, [&](int64_t i) {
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

void pt_gpu_adamw(pt_device *device, const pt_adamw *op)
{
    pt_gpu_check_type(device, op->weights, "adamw");
    run(device, "adamw", kernel<adamw_kernel>,
        per_row(device, pt_ceil_div(pt_tensor_count(op->master) / QUAD, BLOCK), BLOCK), *op);
}
