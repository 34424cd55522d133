/* Clipping, AdamW and the rounding of the weights, in one pass over the optimizer's state. */
#include <float.h>

#include "kernels/cuda/grid.cuh"

using namespace pt;

static __global__ void adamw_kernel(pt_adamw op)
{
    const float sum_squares = *at<float>(op.sum_squares, 0);
    if (!(fabsf(sum_squares) <= FLT_MAX))
        return;
    const float clip = op.clip > 0 ? fminf(1, op.clip / (sqrtf(sum_squares) + 1e-6F)) : 1;
    const float decay = 1 - op.rate * op.weight_decay;
    const float step = op.rate / op.correction1, unbias = 1 / sqrtf(op.correction2);

    for_each_vector(op.master, [&](int64_t row, int64_t col) {
        float *master = at<float>(op.master, row, col);
        float *mean = at<float>(op.mean, row, col), *variance = at<float>(op.variance, row, col);
        const vector g = clip * load(at<float>(op.gradient, row, col));
        const vector m = op.beta1 * load(mean) + (1 - op.beta1) * g;
        const vector v = op.beta2 * load(variance) + (1 - op.beta2) * g * g;
        const vector old = load(master);
        const vector updated = generate([&](int i) {
            return old[i] * decay - step * m[i] / (sqrtf(v[i]) * unbias + op.epsilon);
        });
        store(mean, m);
        store(variance, v);
        store(master, updated);
        if (op.weights.data != op.master.data)
            store_any(op.weights, row, col, updated);
    });
}

void pt_cuda_adamw(pt_device *device, const pt_adamw *op)
{
    run(device, "adamw", adamw_kernel, per_vector(device, op->master), *op);
}
