/* Rotary position embedding. */
#include "kernels/cuda/grid.cuh"

using namespace pt;

/* A thread turns a vector from the first half of a head with its partner in the second. */
static __global__ void rope_kernel(pt_rope op)
{
    const int half = (int)op.table.cols / 2;
    const float sign = op.inverse ? -1 : 1;
    for_each_vector(op.x.rows, op.x.cols / 2, [&](int64_t row, int64_t pair) {
        /* In 32 bits, where division is several times cheaper. */
        const uint32_t position = (uint32_t)row % (uint32_t)op.table.rows;
        const uint32_t within = (uint32_t)pair % half;
        const float *angles = at<float>(op.table, position, within);
        const vector cosine = load(angles), sine = sign * load(angles + half);

        bf16 *x = at(op.x, row, 2 * pair - within);
        const vector a = load(x), b = load(x + half);
        store(x, generate([&](int i) { return a[i] * cosine[i] - b[i] * sine[i]; }));
        store(x + half, b * cosine + a * sine);
    });
}

void pt_cuda_rope(pt_device *device, const pt_rope *op)
{
    run(device, "rope", rope_kernel, per_vector(device, op->x.rows, op->x.cols / 2), *op);
}
