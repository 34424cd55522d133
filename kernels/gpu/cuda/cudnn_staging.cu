#include "kernels/gpu/cuda/cudnn_staging.h"

#include "kernels/gpu/grid.cuh"

using namespace pt;

/* The rows that a range has in all sequences, numbered one after another. */
struct ranged_rows {
    pt_row_range range;
    int length, count;

    ranged_rows(pt_row_range of, int rows_per_sequence, int64_t rows)
        : range(of), length(rows_per_sequence), count((int)(rows / length) * of.count)
    {
    }

    PT_DEVICE int sequence(int number) const
    {
        return number / range.count;
    }

    PT_DEVICE int within(int number) const
    {
        return number % range.count;
    }

    PT_DEVICE int row(int number) const
    {
        return sequence(number) * length + range.first + within(number);
    }
};

static ranged_rows queries_of(const pt_attention_block &block)
{
    return {block.queries, block.length, block.q.rows};
}

/*
 * One block. Each thread numbers the documents that start in its share of the queries, and notes
 * their first queries in q's offsets. From those come the lengths, and then all the offsets.
 */
static __global__ void documents_kernel(pt_tensor positions, ranged_rows queries,
                                        pt_cudnn_problem problem, pt_cudnn_arguments to)
{
    const int share = (queries.count + BLOCK - 1) / BLOCK, first = thread_index() * share;
    auto for_each_start = [&](auto f) {
        for (int i = first; i < first + share && i < queries.count; i++)
            if (queries.within(i) == 0 || *at<int32_t>(positions, 0, queries.row(i)) == 0)
                f(i);
    };
    int *counts = shared_memory<int>(), own = 0, number = 0, total = 0;
    for_each_start([&](int) { own++; });
    counts[thread_index()] = own;
    __syncthreads();
    for (int thread = 0; thread < BLOCK; total += counts[thread++])
        number = thread == thread_index() ? total : number;

    int64_t *starts = to.offsets[PT_CUDNN_Q];
    for_each_start([&](int i) {
        if (number < problem.documents)
            starts[number++] = i;
    });
    for (int i = thread_index(); i <= problem.documents; i += BLOCK)
        if (i >= total || i == problem.documents)
            starts[i] = queries.count;
    __syncthreads();
    for (int i = thread_index(); i < problem.documents; i += BLOCK)
        to.lengths[i] = (int32_t)(starts[i + 1] - starts[i]);
    __syncthreads();
    for (int i = thread_index(); i <= problem.documents; i += BLOCK) {
        const int start = (int)starts[i];
        const int row = start < queries.count ? queries.row(start) : queries.row(start - 1) + 1;
        PT_UNROLL
        for (int operand = 0; operand < PT_CUDNN_OPERANDS; operand++)
            to.offsets[operand][i] = (row - queries.range.first) * problem.strides[operand];
    }
}

void pt_cuda_find_documents(pt_device *device, const pt_attention_block *block,
                            const pt_cudnn_problem *problem, const pt_cudnn_arguments *arguments)
{
    run(device, "attention", kernel<documents_kernel>, {1, BLOCK, BLOCK * sizeof(int)},
        block->mask.positions, queries_of(*block), *problem, *arguments);
}

static __global__ void lengths_kernel(pt_cudnn_problem problem, int32_t *queries, int32_t *keys)
{
    for_each_item(problem.sequences, [&](int64_t i) {
        queries[i] = problem.queries;
        keys[i] = problem.keys;
    });
}

void pt_cuda_fill_lengths(pt_device *device, const pt_cudnn_problem *problem,
                          const pt_cudnn_arguments *arguments)
{
    run(device, "attention_backward", kernel<lengths_kernel>, {1, WARP, 0}, *problem,
        arguments->queries, arguments->keys);
}

static PT_DEVICE float &stat(const pt_cuda_stats &stats, const ranged_rows &queries, int number,
                             int head)
{
    return stats.data[queries.sequence(number) * stats.sequence_step + head * stats.head_step +
                      queries.within(number) * stats.query_step];
}

/* The three log-sum-exps that meet in one head of one query. The block's own is finite. */
struct merger {
    float own, earlier, total;

    PT_DEVICE merger(const pt_attention &op, const pt_cuda_stats &stats, const ranged_rows &queries,
                     int number, int head)
        : own(stat(stats, queries, number, head)),
          earlier(op.accumulate ? *at<float>(op.lse, queries.row(number), head) : -INFINITY)
    {
        const float sink = op.block.sinks.data ? to_float(*at(op.block.sinks, 0, head)) : -INFINITY;
        const float top = fmaxf(own, fmaxf(earlier, sink));
        total = top + logf(fast_exp(own - top) + fast_exp(earlier - top) + fast_exp(sink - top));
    }
};

static __global__ void merge_out_kernel(pt_attention op, pt_tensor out, pt_cuda_stats stats,
                                        ranged_rows queries)
{
    for_each_vector(queries.count, out.cols, [&](int64_t number, int64_t col) {
        const int row = queries.row((int)number);
        const merger lse(op, stats, queries, (int)number, (int)col / op.block.value_size);
        vector sum = fast_exp(lse.own - lse.total) * load(at(out, row, col));
        if (op.accumulate)
            sum = sum + fast_exp(lse.earlier - lse.total) * load(at<float>(op.out, row, col));
        store_any(op.out, row, col, sum);
    });
}

static shape per_stat(const pt_device *device, const ranged_rows &queries, const pt_tensor &lse)
{
    return per_row(device, pt_ceil_div(queries.count * lse.cols, BLOCK), BLOCK);
}

/* Calls f(number, head) for this thread's share of a per_stat() shape. */
template <typename F>
static PT_DEVICE void for_each_stat(const ranged_rows &queries, const pt_tensor &lse, F f)
{
    for_each_item(queries.count * lse.cols,
                  [&](int64_t i) { f((int)(i / lse.cols), (int)(i % lse.cols)); });
}

static __global__ void merge_lse_kernel(pt_attention op, pt_cuda_stats stats, ranged_rows queries)
{
    for_each_stat(queries, op.lse, [&](int number, int head) {
        *at<float>(op.lse, queries.row(number), head) =
            merger(op, stats, queries, number, head).total;
    });
}

/* Two launches, since every thread of a head reads the old log-sum-exp. */
void pt_cuda_merge_attention(pt_device *device, const pt_attention *op, pt_tensor out,
                             pt_cuda_stats stats)
{
    const ranged_rows queries = queries_of(op->block);
    if (op->accumulate || op->block.sinks.data)
        run(device, "attention", kernel<merge_out_kernel>,
            per_vector(device, queries.count, out.cols), *op, out, stats, queries);
    run(device, "attention", kernel<merge_lse_kernel>, per_stat(device, queries, op->lse), *op,
        stats, queries);
}

static __global__ void stage_stats_kernel(pt_cuda_stats stats, pt_tensor lse, ranged_rows queries)
{
    for_each_stat(queries, lse, [&](int number, int head) {
        stat(stats, queries, number, head) = *at<float>(lse, queries.row(number), head);
    });
}

void pt_cuda_stage_stats(pt_device *device, const pt_attention_backward *op, pt_cuda_stats stats)
{
    const ranged_rows queries = queries_of(op->block);
    run(device, "attention_backward", kernel<stage_stats_kernel>,
        per_stat(device, queries, op->lse), stats, op->lse, queries);
}

static __global__ void unstage_kernel(pt_tensor to, pt_tensor from, ranged_rows rows,
                                      bool accumulate)
{
    for_each_vector(rows.count, to.cols, [&](int64_t number, int64_t col) {
        const int row = rows.row((int)number);
        const vector x = load(at(from, row, col));
        store_any(to, row, col, accumulate ? x + load_any(to, row, col) : x);
    });
}

void pt_cuda_unstage_rows(pt_device *device, pt_tensor to, pt_tensor from, pt_row_range range,
                          int length, bool accumulate)
{
    const ranged_rows rows(range, length, to.rows);
    run(device, "attention_backward", kernel<unstage_kernel>,
        per_vector(device, rows.count, to.cols), to, from, rows, accumulate);
}
