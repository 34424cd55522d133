/* The term that attention's backward pass subtracts for each query and head, and dsinks. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* The row of a query, where those of all sequences are numbered one after another. */
static PT_DEVICE int row_of(const pt_attention_block &block, int query)
{
    const auto range = block.queries;
    return query / range.count * block.length + range.first + query % range.count;
}

/* Runs of `lanes` neighbouring threads cover one head each. */
static __global__ void delta_kernel(pt_attention_backward op, int queries, int lanes)
{
    const int heads = (int)op.delta.cols, size = op.block.value_size;
    const int own = thread_index() / lanes, within = thread_index() % lanes * VECTOR;
    const int together = block_threads() / lanes;
    for_each_row(queries, [&](int64_t query) {
        const int row = row_of(op.block, (int)query);
        for (int first = 0; first < heads; first += together) {
            const int head = first + own, col = head * size + within;
            float dot = 0;
            if (head < heads && within < size)
                dot = sum_of(load(at(op.out, row, col)) * load(at(op.dout, row, col)));
            dot = warp_reduce(dot, plus(), lanes);
            if (head < heads && within == 0)
                *at<float>(op.delta, row, head) = dot;
        }
    });
}

/* A block for each head. A sink is a key whose value is 0, so its dS is -P delta. */
static __global__ void sinks_kernel(pt_attention_backward op, int queries)
{
    for_each_row(op.delta.cols, [&](int64_t head) {
        const float sink = to_float(*at(op.block.sinks, 0, head));
        float sum = 0;
        stream(
            thread_index(), queries, block_threads(),
            [&](int query) {
                const int row = row_of(op.block, query);
                return float2{*at<float>(op.lse, row, head), *at<float>(op.delta, row, head)};
            },
            [&](int, float2 stats) { sum += fast_exp(sink - stats.x) * stats.y; });
        sum = block_reduce(sum, plus());
        if (thread_index() == 0)
            *at<float>(op.dsinks, 0, head) -= sum;
    });
}

void pt_gpu_attention_delta(pt_device *device, const pt_attention_backward *op)
{
    const pt_attention_block &block = op->block;
    if (!check_head_dim(device, block.value_size))
        return;
    const int queries = (int)(op->out.rows / block.length) * block.queries.count;
    const int lanes = lanes_for(block.value_size / VECTOR);
    run(device, "attention_delta", kernel<delta_kernel>,
        per_row(device, queries, threads_for(op->delta.cols * lanes, 1)), *op, queries, lanes);
    if (block.sinks.data)
        run(device, "attention_delta", kernel<sinks_kernel>,
            per_row(device, op->delta.cols, threads_for(queries, 4)), *op, queries);
}
