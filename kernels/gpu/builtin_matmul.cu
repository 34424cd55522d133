/* A dense matmul in any form of pt_matmul. It is there to be right: cuBLASLt is the fast one. */
#include "kernels/gpu/strip.cuh"

using namespace pt;

static PT_DEVICE float2 read_pair(const pt_tensor &from, int row, int col)
{
    if (from.type == PT_FP32)
        return *reinterpret_cast<const float2 *>(at<float>(from, row, col));
    return {to_float(*at(from, row, col)), to_float(*at(from, row, col + 1))};
}

static PT_DEVICE void finish_pair(const pt_matmul &op, int row, int col, float2 sum)
{
    if (op.bias.data)
        sum = plus()(sum, read_pair(op.bias, 0, col));
    if (op.accumulate)
        sum = plus()(sum, read_pair(op.out, row, col));
    if (op.out.type == PT_FP32)
        *reinterpret_cast<float2 *>(at<float>(op.out, row, col)) = sum;
    else
        *reinterpret_cast<uint32_t *>(at(op.out, row, col)) = pack_bf16(sum.x, sum.y);
}

template <bool TurnedA, bool TurnedB>
static __global__ void __launch_bounds__(TILE_THREADS) matmul_kernel(pt_matmul op)
{
    const unsigned across = ((unsigned)op.out.cols + SIDE - 1) / SIDE;
    const int row = (int)(blockIdx.x / across) * SIDE, col = (int)(blockIdx.x % across) * SIDE;
    const strip<TurnedA> a(op.a, 0, row, (int)op.out.rows);
    const strip<TurnedB> b(op.b, 0, col, (int)op.out.cols);
    const auto sums = multiply_strips(a, b, (int)(TurnedA ? op.a.rows : op.a.cols));
    sums.each_row([&](int r) {
        sums.template each_col<2>([&](int c) {
            const int down = warp_row() + sums.row_of(r), right = warp_col() + sums.col_of(c);
            if (down < a.lines && right < b.lines)
                finish_pair(op, row + down, col + right, {sums(r, c), sums(r, c + 1)});
        });
    });
}

void pt_gpu_builtin_matmul(pt_device *device, const pt_matmul *op)
{
    const int64_t blocks = pt_ceil_div(op->out.rows, SIDE) * pt_ceil_div(op->out.cols, SIDE);
    run(device, "matmul",
        op->transpose_a   ? kernel<matmul_kernel<true, true>>
        : op->transpose_b ? kernel<matmul_kernel<false, false>>
                          : kernel<matmul_kernel<false, true>>,
        {dim3(blocks), TILE_THREADS, SHARED}, *op);
}
