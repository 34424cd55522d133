/*
 * Attention's backward pass. With P = exp(scale Q K' - lse) and dS = P (dOut V' - delta):
 *
 *     dQ = scale dS K        dK = scale dS' Q        dV = P' dOut
 *
 * dQ sums over keys, and the other two over queries. One kernel for all three would need atomics,
 * whose order varies from run to run. So there are two, and each works out P and dS for itself.
 * Both keep two tiles, and stream two others through a double buffer.
 */
#include "kernels/cuda/attention.cuh"

using namespace pt;

constexpr int STEP = 32; /* rows of each streamed tile */

/* Runs of `lanes` neighbouring threads cover one head each. */
static __global__ void delta_kernel(pt_attention_delta op, int lanes)
{
    const int vectors = (int)op.out.cols / VECTOR;
    for_each_row(op.out.rows, [&](int64_t row) {
        for (int first = 0; first < vectors; first += block_threads()) {
            const int index = first + thread_index(), col = index * VECTOR;
            float dot = 0;
            if (index < vectors)
                dot = sum_of(load(at(op.out, row, col)) * load(at(op.dout, row, col)));
            dot = warp_reduce(dot, plus(), lanes);
            if (index < vectors && index % lanes == 0)
                *at<float>(op.delta, row, index / lanes) = dot;
        }
    });
}

void pt_cuda_attention_delta(pt_device *device, const pt_attention_delta *op)
{
    const int64_t head_size = op->out.cols / op->delta.cols;
    if (check_head_size(device, head_size))
        run(device, "attention_delta", delta_kernel,
            per_row(device, op->out.rows, threads_for(op->out.cols / VECTOR, 1)), *op,
            (int)head_size / VECTOR);
}

/* Warp-wide: writes, or adds, scale * x at (row, col). */
template <int Slabs, int Width>
static PT_DEVICE void write_gradient(const pt_tensor &out, bool accumulate, int64_t row, int col,
                                     int valid, float scale, fragment<Slabs, Width> &x,
                                     tile<Width> scratch)
{
    x.each([&](int r, int c) { x(r, c) *= scale; });
    if (accumulate)
        add_rows(at<float>(out, row, col), out.stride, valid, x, [](int) { return 1.0F; });
    else
        write_rows(at(out, row, col), out.stride, valid, x, scratch);
}

/* What shared memory holds for each query, besides its rows of q and dout. */
template <int Count>
struct query_stats {
    static_assert(Count <= TILE_THREADS);
    float lse[Count], delta[Count];

    /* Block-wide: starts to fetch them. Those from `valid` on become zeros. */
    PT_DEVICE void fetch(const pt_attention_backward &op, int row, int head, int valid)
    {
        const int i = thread_index();
        if (i < Count) {
            copy_async<4>(lse + i, at<float>(op.lse, row + i, head), i < valid);
            copy_async<4>(delta + i, at<float>(op.delta, row + i, head), i < valid);
        }
    }
};

template <int Width>
static PT_DEVICE float probability(float product, float lse)
{
    return fast_exp2(product * (SCORE_SCALE<Width> * LOG2_E) - lse * LOG2_E);
}

constexpr int QUERY_SLABS = 2;
constexpr int QUERIES = TILE_WARPS * QUERY_SLABS * SLAB;

template <int Width>
static __global__ void __launch_bounds__(TILE_THREADS) dq_kernel(pt_attention_backward op)
{
    const pt_attention_block &block = op.block;
    const query_task<Width, QUERIES> task(block);
    const tile<Width> q = {shared_memory<char>()}, dout = q.from(QUERIES);
    auto *stats = reinterpret_cast<query_stats<QUERIES> *>(dout.from(QUERIES + 4 * STEP).bytes);
    auto keys_at = [&](int first) { return dout.from(QUERIES + (first & STEP) * 2); };
    auto fetch = [&](int first) {
        task.template fetch_keys<STEP>(keys_at(first), block.k, first);
        task.template fetch_keys<STEP>(keys_at(first).from(STEP), block.v, first);
        commit_copies();
    };
    q.template fetch<QUERIES>(at(block.q, task.row, task.col), block.q.stride, task.queries);
    dout.template fetch<QUERIES>(at(op.dout, task.row, task.col), op.dout.stride, task.queries);
    stats->fetch(op, task.row, task.head, task.queries);
    fetch(0);

    const int own = task.warp_offset();
    fragment<QUERY_SLABS, Width> dq = {};
    for (int first = 0; first < task.keys; first += STEP) {
        wait_copies<0>();
        __syncthreads(); /* this step's buffer is full, and every warp is done with the other */
        if (first + STEP < task.keys)
            fetch(first + STEP);
        if (first >= task.warp_keys)
            continue;
        const tile<Width> k = keys_at(first), v = k.from(STEP);
        auto p = multiply_transposed<QUERY_SLABS, STEP>(q.from(own), k);
        task.mask(p, first);
        auto ds = multiply_transposed<QUERY_SLABS, STEP>(dout.from(own), v);
        ds.each([&](int r, int c) {
            const int i = own + ds.row_of(r);
            ds(r, c) = probability<Width>(p(r, c), stats->lse[i]) * (ds(r, c) - stats->delta[i]);
        });
        multiply_add(dq, to_operand(ds), k);
    }
    if (task.warp_keys > 0)
        write_gradient(op.dq, op.accumulate, task.row + own, task.col, task.warp_queries,
                       SCORE_SCALE<Width>, dq, q.from(own));
}

/* One half of the double buffer of dkv_kernel(). */
template <int Width>
struct query_buffer {
    static constexpr int BYTES = 2 * STEP * tile<Width>::ROW_BYTES + (int)sizeof(query_stats<STEP>);
    tile<Width> q, dout;
    query_stats<STEP> *stats;

    PT_DEVICE query_buffer(tile<Width> buffers, int which)
        : q{buffers.bytes + (ptrdiff_t)which * BYTES}, dout(q.from(STEP)),
          stats(reinterpret_cast<query_stats<STEP> *>(dout.from(STEP).bytes))
    {
    }

    /* Queries from `valid` on are all zeros, and so add nothing to dk and dv. */
    PT_DEVICE void fetch(const pt_attention_backward &op, int row, int head, int valid) const
    {
        const int col = head * Width;
        q.template fetch<STEP>(at(op.block.q, row, col), op.block.q.stride, valid);
        dout.template fetch<STEP>(at(op.dout, row, col), op.dout.stride, valid);
        stats->fetch(op, row, head, valid);
        commit_copies();
    }
};

/* One warp's keys. It works on the transposes of P and dS, whose rows are keys. */
template <int Width>
struct key_gradients {
    static constexpr int SLABS = 128 / Width; /* dk and dv then fill half of the registers */
    static constexpr int ROWS = SLABS * SLAB, BLOCK_ROWS = TILE_WARPS * ROWS;
    fragment<SLABS, Width> dk, dv;

    /* The buffer's query c is hidden from this warp's key r if c < r + hidden. */
    PT_DEVICE void add(tile<Width> k, tile<Width> v, const query_buffer<Width> &in, int hidden)
    {
        auto p = multiply_transposed<SLABS, STEP>(k, in.q);
        if (hidden > -ROWS)
            p.each([&](int r, int c) {
                if (p.col_of(c) < p.row_of(r) + hidden)
                    p(r, c) = -INFINITY;
            });
        p.each([&](int r, int c) {
            p(r, c) = probability<Width>(p(r, c), in.stats->lse[p.col_of(c)]);
        });
        multiply_add(dv, to_operand(p), in.dout);

        auto ds = multiply_transposed<SLABS, STEP>(v, in.dout);
        ds.each(
            [&](int r, int c) { ds(r, c) = p(r, c) * (ds(r, c) - in.stats->delta[p.col_of(c)]); });
        multiply_add(dk, to_operand(ds), in.q);
    }
};

struct key_task {
    int first_query, first_key; /* the rows at which the two ranges start, in this sequence */
    int head, tile;
};

/*
 * This block's place in a grid over all key tiles. With shared keys the blocks are few and long, so
 * their order matters: the first tiles, which have the most work under a causal mask, start first,
 * across as many heads and sequences as L2 is likely to hold.
 */
static PT_DEVICE key_task find_task(const pt_attention_block &block, int heads, int tiles)
{
    constexpr unsigned TOGETHER = 32;
    const unsigned first = blockIdx.x / (TOGETHER * tiles) * TOGETHER;
    const unsigned left = gridDim.x / tiles - first, width = left < TOGETHER ? left : TOGETHER;
    const unsigned within = blockIdx.x - first * tiles, index = first + within % width;
    const int start = (int)(index / heads) * block.length;
    return {start + block.queries.first, start + block.keys.first, (int)(index % heads),
            (int)(within / width)};
}

/* A block goes through all the query heads that share its keys, so their sum needs no atomics. */
template <int Width>
static __global__ void __launch_bounds__(TILE_THREADS) dkv_kernel(pt_attention_backward op)
{
    constexpr int KEYS = key_gradients<Width>::BLOCK_ROWS, WARP_KEYS = key_gradients<Width>::ROWS;
    const pt_attention_block &block = op.block;
    const int kv_heads = (int)block.k.cols / Width, group = (int)block.q.cols / (int)block.k.cols;
    const key_task task = find_task(block, kv_heads, (block.keys.count + KEYS - 1) / KEYS);
    const int first_key = task.tile * KEYS, keys = block.keys.count - first_key;
    const int row = task.first_key + first_key;
    const int col = task.head * Width, own = warp_index() * WARP_KEYS;
    const int start = block.causal ? first_key : 0, end = block.queries.count;

    const tile<Width> k = {shared_memory<char>()}, v = k.from(KEYS), buffers = v.from(KEYS);
    auto fetch = [&](int which, int head, int first) {
        query_buffer<Width>(buffers, which).fetch(op, task.first_query + first, head, end - first);
    };
    k.template fetch<KEYS>(at(block.k, row, col), block.k.stride, keys);
    v.template fetch<KEYS>(at(block.v, row, col), block.v.stride, keys);
    fetch(0, task.head * group, start);

    key_gradients<Width> sums = {};
    const int last_head = (task.head + 1) * group - 1;
    for (int head = task.head * group, which = 0; head <= last_head; head++)
        for (int first = start; first < end; first += STEP, which ^= 1) {
            wait_copies<0>();
            __syncthreads(); /* this step's buffer is full, and every warp is done with the other */
            const bool wraps = first + STEP >= end;
            if (!wraps || head < last_head)
                fetch(which ^ 1, wraps ? head + 1 : head, wraps ? start : first + STEP);
            const int hidden = block.causal ? first_key + own - first : -WARP_KEYS;
            if (own < keys && hidden < STEP)
                sums.add(k.from(own), v.from(own), query_buffer<Width>(buffers, which), hidden);
        }
    if (own >= keys)
        return;
    write_gradient(op.dk, op.accumulate, row + own, col, keys - own, SCORE_SCALE<Width>, sums.dk,
                   k.from(own));
    write_gradient(op.dv, op.accumulate, row + own, col, keys - own, 1, sums.dv, v.from(own));
}

template <int Width>
static void attention_backward(pt_device *device, const pt_attention_backward &op)
{
    constexpr int KEYS = key_gradients<Width>::BLOCK_ROWS, ROW_BYTES = tile<Width>::ROW_BYTES;
    constexpr int DQ_SHARED =
        (2 * QUERIES + 4 * STEP) * ROW_BYTES + (int)sizeof(query_stats<QUERIES>);
    constexpr int DKV_SHARED = 2 * KEYS * ROW_BYTES + 2 * query_buffer<Width>::BYTES;
    static_assert(DQ_SHARED <= SHARED_LIMIT && DKV_SHARED <= SHARED_LIMIT);
    const pt_attention_block &block = op.block;
    const int64_t heads = block.k.rows / block.length * (block.k.cols / Width);
    run(device, "attention_backward", dkv_kernel<Width>,
        {dim3(heads * pt_ceil_div(block.keys.count, KEYS)), TILE_THREADS, DKV_SHARED}, op);
    run(device, "attention_backward", dq_kernel<Width>,
        {query_task<Width, QUERIES>::grid(block), TILE_THREADS, DQ_SHARED}, op);
}

void pt_cuda_attention_backward(pt_device *device, const pt_attention_backward *op)
{
    if (check_head_size(device, op->block.head_size))
        (op->block.head_size == 64 ? attention_backward<64> : attention_backward<128>)(device, *op);
}
