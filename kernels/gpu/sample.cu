#include "kernels/gpu/sample.h"

#include <float.h>
#include <stdlib.h>

#include "kernels/gpu/grid.cuh"
#include "kernels/narrow.h"

using namespace pt;

pt_tensor pt_gpu_blank(pt_gpu_samples *samples, pt_tensor like)
{
    pt_device *device = samples->device;
    if (!like.data || pt_gpu_failed(device))
        return like;
    const int64_t skipped = (int64_t)(reinterpret_cast<uintptr_t>(like.data) % 256);
    const int64_t elements = pt_max(like.rows - 1, 0) * like.stride + like.cols;
    void *data = nullptr;
    if (samples->count == PT_COUNT(samples->allocations))
        pt_gpu_fail(device, "a check of a library has too many operands");
    else if (!pt_gpu_allocate(device, skipped + elements * pt_dtype_size(like.type), &data,
                              &device->failure))
        like.data = static_cast<char *>(samples->allocations[samples->count++] = data) + skipped;
    return like;
}

static PT_DEVICE float draw(uint32_t seed, int64_t index)
{
    uint64_t bits = ((uint64_t)index + ((uint64_t)seed << 48)) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return (float)(uint32_t)(bits >> 40) * 0x1p-23F - 1;
}

/* By element, here and below, since some operands are packed. */
static __global__ void random_kernel(pt_tensor out, float spread, uint32_t seed)
{
    for_each_row(out.rows, [&](int64_t row) {
        for (int col = thread_index(); col < out.cols; col += block_threads()) {
            const float value = spread * draw(seed, row * out.cols + col);
            if (out.type == PT_BF16)
                at(out, row, col)->bits = (uint16_t)pack_bf16(value, 0);
            else
                *at<float>(out, row, col) = value;
        }
    });
}

pt_tensor pt_gpu_sample(pt_gpu_samples *samples, pt_tensor like, float spread, uint32_t seed)
{
    pt_gpu_check_type(samples->device, like, "sample");
    const pt_tensor out = pt_gpu_blank(samples, like);
    if (out.data)
        run(samples->device, "a check", kernel<random_kernel>,
            per_row(samples->device, out.rows, threads_for(out.cols, VECTOR)), out, spread, seed);
    return out;
}

static PT_DEVICE void draw_scale(const pt_narrow &x, uint32_t seed, int64_t index)
{
    const pt_minifloat_info type = pt_minifloat_info_of(x.format.element);
    const uint32_t maximum = pt_bits_of(1 + draw(seed, -1 - index) / 2);
    if (x.format.scaling == PT_FP32_SCALES)
        static_cast<uint32_t *>(x.scales)[index] = pt_fp32_scale(type, maximum).bits;
    else if (x.format.scaling == PT_E8M0_SCALES)
        static_cast<uint8_t *>(x.scales)[index] = (uint8_t)pt_e8m0_scale(type, maximum).bits;
    else
        static_cast<uint8_t *>(x.scales)[index] =
            (uint8_t)pt_e4m3_scale(type, maximum, pt_outer_scale(type, pt_bits_of(1.5F))).bits;
}

static __global__ void random_narrow_kernel(pt_narrow x, uint32_t seed)
{
    const pt_minifloat_info type = pt_minifloat_info_of(x.format.element);
    const int each = 32 / type.bits;
    for_each_row(x.rows, [&](int64_t row) {
        for (int col = thread_index() * each; col < x.depth; col += block_threads() * each) {
            uint32_t word = 0;
            for (int i = 0; i < each; i++)
                word =
                    word << type.bits |
                    pt_minifloat_nearest(type, type.largest * draw(seed, row * x.depth + col + i));
            static_cast<uint32_t *>(x.data)[(row * x.depth + col) / each] = word;
            if (x.format.scaling != PT_TENSOR_SCALE && col % x.format.block_cols == 0)
                draw_scale(x, seed, pt_scale_index(&x, row, col / x.format.block_cols));
        }
    });
}

pt_narrow pt_gpu_narrow_sample(pt_gpu_samples *samples, pt_narrow like, uint32_t seed)
{
    pt_device *device = samples->device;
    const pt_minifloat_info type = pt_minifloat_info_of(like.format.element);
    const int64_t bytes = pt_narrow_layout_of(like.format, like.rows, like.depth).bytes;
    const pt_tensor memory =
        pt_gpu_blank(samples, pt_tensor_at(like.data, PT_FP32, 1, bytes / (int64_t)sizeof(float)));
    const pt_narrow out = pt_narrow_at(memory.data, like.format, like.rows, like.depth);
    const uint32_t maximum = pt_bits_of(1 + (float)seed / 8);
    const pt_narrow_scale scale = like.format.scaling == PT_E4M3_SCALES
                                      ? pt_outer_scale(type, maximum)
                                      : pt_fp32_scale(type, maximum);
    pt_gpu_fill(device, memory, 0);
    pt_gpu_fill(device, pt_tensor_at(out.tensor_scale, PT_FP32, 1, 1), pt_float_of(scale.bits));
    run(device, "a check", kernel<random_narrow_kernel>,
        per_row(device, out.rows, threads_for(out.depth, 4 * VECTOR)), out, seed);
    return out;
}

static PT_DEVICE float element(const pt_tensor &x, int64_t row, int col)
{
    return x.type == PT_BF16 ? to_float(*at(x, row, col)) : *at<float>(x, row, col);
}

/* Each row of `peaks` receives the largest difference, and the largest magnitude. */
static __global__ void compare_kernel(pt_tensor peaks, pt_tensor got, pt_tensor wanted)
{
    for_each_row(got.rows, [&](int64_t row) {
        float difference = 0, magnitude = 0;
        for (int col = thread_index(); col < got.cols; col += block_threads()) {
            const float right = element(wanted, row, col);
            const float gap = fabsf(element(got, row, col) - right);
            difference = gap <= FLT_MAX ? fmaxf(difference, gap) : INFINITY;
            magnitude = fmaxf(magnitude, fminf(fabsf(right), FLT_MAX));
        }
        difference = block_reduce(difference, maximum());
        magnitude = block_reduce(magnitude, maximum());
        if (thread_index() == 0)
            *reinterpret_cast<float2 *>(at<float>(peaks, row)) = {difference, magnitude};
    });
}

static double worst_row(const float2 *peaks, int64_t rows)
{
    double typical = FLT_MIN, worst = 0;
    for (int64_t row = 0; row < rows; row++)
        typical += peaks[row].y / (double)rows;
    for (int64_t row = 0; row < rows; row++)
        worst = fmax(worst, peaks[row].x / (peaks[row].y + typical));
    return worst;
}

void pt_gpu_compare(pt_gpu_samples *samples, pt_tensor got, pt_tensor wanted, double tolerance)
{
    pt_device *device = samples->device;
    if (!got.data || got.rows == 0)
        return;
    auto *host = static_cast<float2 *>(calloc(got.rows, sizeof(float2)));
    if (!host) {
        (void)pt_out_of_memory(&device->failure);
        return;
    }
    const pt_tensor peaks = pt_gpu_blank(samples, pt_tensor_at(host, PT_FP32, got.rows, 2));
    run(device, "a check", kernel<compare_kernel>,
        per_row(device, got.rows, threads_for(got.cols, VECTOR)), peaks, got, wanted);
    pt_gpu_download(device, host, peaks);
    pt_gpu_drain(device);
    samples->error = fmax(samples->error, worst_row(host, got.rows) / tolerance);
    free(host);
}

void pt_gpu_require_repeatable(pt_device *device, double error)
{
    if (error > 0)
        pt_gpu_fail(device, "one kernel gave two results for the same inputs; the GPU is faulty, "
                            "so exclude its node");
}

void pt_gpu_samples_free(pt_gpu_samples *samples)
{
    while (samples->count > 0)
        pt_gpu_release(samples->device, samples->allocations[--samples->count]);
}
