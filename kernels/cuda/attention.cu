/* Attention's forward pass. */
#include "kernels/cuda/attention.cuh"

using namespace pt;

constexpr int SLABS = 2;
constexpr int QUERIES = TILE_WARPS * SLABS * SLAB; /* in a block */
constexpr int KEYS = 64;                           /* in a step */

template <int Width>
struct running_softmax {
    using output = fragment<SLABS, Width>;
    static constexpr float EXPONENT_SCALE = SCORE_SCALE<Width> * LOG2_E;
    output out;              /* the weighted sum of the values, not yet divided by `sum` */
    float top[output::ROWS]; /* the largest score so far, times EXPONENT_SCALE */
    float sum[output::ROWS]; /* of this lane's weights alone, until finish() */

    PT_DEVICE running_softmax() : out{}, sum{}
    {
        out.each_row([&](int r) { top[r] = -INFINITY; });
    }

    /* Turns scores into weights. Every query sees the first key, so `top` is finite from then. */
    PT_DEVICE void weigh(fragment<SLABS, KEYS> &scores)
    {
        scores.each_row([&](int r) {
            float largest = -INFINITY;
            scores.each_col([&](int c) { largest = fmaxf(largest, scores(r, c)); });
            largest = fmaxf(top[r], warp_reduce(largest, maximum(), 4) * EXPONENT_SCALE);
            const float shrink = fast_exp2(top[r] - largest);
            top[r] = largest;
            sum[r] *= shrink;
            out.each_col([&](int c) { out(r, c) *= shrink; });
            scores.each_col([&](int c) {
                scores(r, c) = fast_exp2(scores(r, c) * EXPONENT_SCALE - largest);
                sum[r] += scores(r, c);
            });
        });
    }

    /*
     * Completes row r of `out` and returns its log-sum-exp, both merged with the attention over
     * other keys, whose log-sum-exp is `earlier`. That one's output is to be scaled by `keep`.
     */
    PT_DEVICE float finish(int r, float earlier, float &keep)
    {
        const float other = earlier * LOG2_E, larger = fmaxf(top[r], other);
        const float own_scale = fast_exp2(top[r] - larger), other_sum = fast_exp2(other - larger);
        const float total = own_scale * warp_reduce(sum[r], plus(), 4) + other_sum;
        const float inverse = fast_reciprocal(total), scale = own_scale * inverse;
        out.each_col([&](int c) { out(r, c) *= scale; });
        keep = other_sum * inverse;
        return (larger + log2f(total)) * (1 / LOG2_E);
    }
};

template <int Width>
static PT_DEVICE void write_results(const pt_attention &op, const query_task<Width, QUERIES> &task,
                                    running_softmax<Width> &softmax, tile<Width> scratch)
{
    const int row = task.row + task.warp_offset();
    float keep[2 * SLABS];
    softmax.out.each_row([&](int r) {
        const bool valid = softmax.out.row_of(r) < task.warp_queries;
        float *lse = at<float>(op.lse, row + softmax.out.row_of(r), task.head);
        const float merged = softmax.finish(r, op.accumulate && valid ? *lse : -INFINITY, keep[r]);
        __syncwarp(); /* all four lanes have read the old value */
        if (valid && lane_index() % 4 == 0)
            *lse = merged;
    });
    if (op.accumulate)
        add_rows(at<float>(op.out, row, task.col), op.out.stride, task.warp_queries, softmax.out,
                 [&](int r) { return keep[r]; });
    else
        write_rows(at(op.out, row, task.col), op.out.stride, task.warp_queries, softmax.out,
                   scratch);
}

/*
 * The key and value buffers take turns: one is filled while the other is multiplied. That hides
 * the copies as well as two of each would, and leaves room for a second block on the SM.
 */
template <int Width>
static __global__ void __launch_bounds__(TILE_THREADS) attention_kernel(pt_attention op)
{
    const pt_attention_block &block = op.block;
    const query_task<Width, QUERIES> task(block);
    const tile<Width> q = {shared_memory<char>()}, k = q.from(QUERIES), v = k.from(KEYS);
    const tile<Width> own_q = q.from(task.warp_offset());
    q.template fetch<QUERIES>(at(block.q, task.row, task.col), block.q.stride, task.queries);
    task.template fetch_keys<KEYS>(k, block.k, 0);
    commit_copies();

    running_softmax<Width> softmax;
    for (int first = 0; first < task.keys; first += KEYS) {
        wait_copies<0>();
        __syncthreads(); /* the keys are here, and every warp is done with the values */
        task.template fetch_keys<KEYS>(v, block.v, first);
        commit_copies();
        const bool active = first < task.warp_keys;
        operand<SLABS, KEYS> weights = {};
        if (active) {
            auto scores = multiply_transposed<SLABS, KEYS>(own_q, k);
            task.mask(scores, first);
            softmax.weigh(scores);
            weights = to_operand(scores);
        }

        wait_copies<0>();
        __syncthreads(); /* and the other way round */
        if (first + KEYS < task.keys)
            task.template fetch_keys<KEYS>(k, block.k, first + KEYS);
        commit_copies();
        if (active)
            multiply_add(softmax.out, weights, v);
    }
    if (task.warp_keys > 0)
        write_results(op, task, softmax, own_q);
}

template <int Width>
static void attention(pt_device *device, const pt_attention &op)
{
    constexpr int SHARED = (QUERIES + 2 * KEYS) * tile<Width>::ROW_BYTES;
    static_assert(SHARED <= SHARED_LIMIT);
    run(device, "attention", attention_kernel<Width>,
        {query_task<Width, QUERIES>::grid(op.block), TILE_THREADS, SHARED}, op);
}

void pt_cuda_attention(pt_device *device, const pt_attention *op)
{
    if (check_head_size(device, op->block.head_size))
        (op->block.head_size == 64 ? attention<64> : attention<128>)(device, *op);
}
