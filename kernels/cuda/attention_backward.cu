/*
 * Attention's backward pass. With P = exp(scale Q K' - lse) and dS = P (dOut V' - delta):
 *
 *     dQ = scale dS K        dK = scale dS' Q        dV = P' dOut
 *
 * dQ sums over keys, and the other two over queries. One block for all three would need atomics,
 * whose order varies from run to run. So there are two kinds of block, and each works out P and dS
 * for itself. Both keep two tiles, and stream two others through a double buffer.
 */
#include "kernels/cuda/attention.cuh"

using namespace pt;

constexpr int STEP = 32; /* rows of each streamed tile */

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
static PT_DEVICE void query_block(const pt_attention_backward &op,
                                  const query_task<Width, QUERIES> &task)
{
    const pt_attention_block &block = op.block;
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
        p.each([&](int r, int c) {
            p(r, c) = probability<Width>(p(r, c), stats->lse[own + p.row_of(r)]);
        });
        auto ds = multiply_transposed<QUERY_SLABS, STEP>(dout.from(own), v);
        ds.each([&](int r, int c) {
            ds(r, c) = p(r, c) * (ds(r, c) - stats->delta[own + p.row_of(r)]);
        });
        multiply_add(dq, to_operand(ds), k);
    }
    if (task.warp_keys > 0)
        write_gradient(op.dq, op.accumulate, task.row + own, task.col, task.warp_queries,
                       SCORE_SCALE<Width>, dq, q.from(own));
}

/* One half of the double buffer of key_block(). */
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
        auto ds = multiply_transposed<SLABS, STEP>(v, in.dout);
        ds.each(
            [&](int r, int c) { ds(r, c) = p(r, c) * (ds(r, c) - in.stats->delta[p.col_of(c)]); });
        /* Rounded before either product, the two take half the registers. */
        const auto weights = to_operand(p), slopes = to_operand(ds);
        multiply_add(dv, weights, in.dout);
        multiply_add(dk, slopes, in.q);
    }
};

/*
 * The blocks that keep keys. Each goes through the query heads that share its keys, or through one
 * of `parts` parts of them, and then `partial` takes its sums.
 */
struct key_work {
    tile_order order; /* its heads are the parts of each key head */
    divisor parts;
    pt_tensor partial; /* [k.rows, order.heads * 2 * head_size], fp32: each one's dk, then dv */
};

template <int Width>
static PT_DEVICE void key_block(const pt_attention_backward &op, const key_work &work)
{
    constexpr int KEYS = key_gradients<Width>::BLOCK_ROWS, WARP_KEYS = key_gradients<Width>::ROWS;
    const pt_attention_block &block = op.block;
    const tile_order::position task = work.order.find(blockIdx.x);
    const int heads = (int)work.order.heads.quotient((unsigned)block.q.cols / Width);
    const int first_key = task.tile * KEYS, keys = block.keys.count - first_key;
    const int row = task.sequence * block.length + block.keys.first + first_key;
    const int query_row = task.sequence * block.length + block.queries.first;
    const int col = (int)work.parts.quotient(task.head) * Width, own = warp_index() * WARP_KEYS;
    const int start = block.mask.offset == 0 ? first_key : 0, end = block.queries.count;

    const tile<Width> k = {shared_memory<char>()}, v = k.from(KEYS), buffers = v.from(KEYS);
    auto fetch = [&](int which, int head, int first) {
        query_buffer<Width>(buffers, which).fetch(op, query_row + first, head, end - first);
    };
    k.template fetch<KEYS>(at(block.k, row, col), block.k.stride, keys);
    v.template fetch<KEYS>(at(block.v, row, col), block.v.stride, keys);
    fetch(0, task.head * heads, start);

    key_gradients<Width> sums = {};
    const int end_head = (task.head + 1) * heads;
    for (int head = task.head * heads, first = start, which = 0; head < end_head; which ^= 1) {
        const int hidden = block.mask.offset == 0 ? first_key + own - first : -WARP_KEYS;
        first += STEP;
        if (first >= end) {
            first = start;
            head++;
        }
        wait_copies<0>();
        __syncthreads(); /* this step's buffer is full, and every warp is done with the other */
        if (head < end_head)
            fetch(which ^ 1, head, first);
        if (own < keys && hidden < STEP)
            sums.add(k.from(own), v.from(own), query_buffer<Width>(buffers, which), hidden);
    }
    if (own >= keys)
        return;
    if (work.parts.value > 1) {
        float *out = at<float>(work.partial, row + own, (int64_t)task.head * 2 * Width);
        write_rows(out, work.partial.stride, keys - own, sums.dk);
        write_rows(out + Width, work.partial.stride, keys - own, sums.dv);
        return;
    }
    write_gradient(op.dk, op.accumulate, row + own, col, keys - own, SCORE_SCALE<Width>, sums.dk,
                   k.from(own));
    write_gradient(op.dv, op.accumulate, row + own, col, keys - own, 1, sums.dv, v.from(own));
}

/*
 * With shared keys, the blocks that keep keys are few, and the first are very long. In one grid
 * with them, the many short blocks that keep queries fill the SMs that they leave idle.
 */
template <int Width>
static __global__ void __launch_bounds__(TILE_THREADS)
    backward_kernel(pt_attention_backward op, key_work keys, tile_order queries,
                    unsigned key_blocks)
{
    if (blockIdx.x < key_blocks)
        key_block<Width>(op, keys);
    else
        query_block<Width>(op, {op.block, queries, blockIdx.x - key_blocks});
}

template <int Width>
static __global__ void add_parts_kernel(pt_attention_backward op, key_work work, int keys)
{
    const pt_attention_block &block = op.block;
    for_each_vector(keys, block.k.cols, [&](int64_t key, int64_t col) {
        const int sequence = (int)key / block.keys.count, within = (int)key % block.keys.count;
        const int row = sequence * block.length + block.keys.first + within;
        const float *sums =
            at<float>(work.partial, row, col / Width * work.parts.value * 2 * Width + col % Width);
        vector dk = {}, dv = {};
        for (unsigned part = 0; part < work.parts.value; part++, sums += (ptrdiff_t)2 * Width) {
            dk = dk + load(sums);
            dv = dv + load(sums + Width);
        }
        auto write = [&](const pt_tensor &to, const vector &sum) {
            store_any(to, row, col, op.accumulate ? sum + load_any(to, row, col) : sum);
        };
        write(op.dk, SCORE_SCALE<Width> * dk);
        write(op.dv, dv);
    });
}

/* As few parts as give every SM two blocks, or as many as the workspace holds. */
static key_work plan_keys(const pt_device *device, const pt_attention_block &block, int tile_rows)
{
    const int64_t sequences = block.k.rows / block.length, rows = block.k.rows;
    const int64_t heads = block.k.cols / block.head_size, group = block.q.cols / block.k.cols;
    const int64_t tiles = pt_ceil_div(block.keys.count, tile_rows);
    const int64_t part_bytes = rows * 2 * block.k.cols * (int64_t)sizeof(float);
    /* A little short of two is not worth the partial sums. */
    const int64_t enough = (int64_t)device->multiprocessors * 7 / 4;
    int parts = 1;
    for (int more = 2; more <= group && sequences * heads * tiles * parts < enough; more++)
        if (group % more == 0 && more * part_bytes <= PT_CUDA_WORKSPACE_BYTES)
            parts = more;
    return {tile_order::of(block, heads * parts, tiles, 1, block.queries.count), divisor(parts),
            pt_tensor_at(device->workspace, PT_FP32, rows, 2 * block.k.cols * parts)};
}

/* How many blocks an SM holds. Their registers allow two, and CUDA takes 1 KiB for each. */
static int64_t resident(const pt_device *device, size_t shared_bytes)
{
    return pt_min(2, device->shared_bytes / (int64_t)(shared_bytes + 1024));
}

template <int Width>
static void attention_backward(pt_device *device, const pt_attention_backward &op)
{
    constexpr int KEYS = key_gradients<Width>::BLOCK_ROWS, ROW_BYTES = tile<Width>::ROW_BYTES;
    constexpr int QUERY_SHARED =
        (2 * QUERIES + 4 * STEP) * ROW_BYTES + (int)sizeof(query_stats<QUERIES>);
    constexpr int KEY_SHARED = 2 * KEYS * ROW_BYTES + 2 * query_buffer<Width>::BYTES;
    static_assert(KEY_SHARED <= QUERY_SHARED && QUERY_SHARED <= SHARED_LIMIT);
    const key_work keys = plan_keys(device, op.block, KEYS);
    const tile_order queries = query_task<Width, QUERIES>::order(op.block);
    auto start = [&](unsigned key_blocks, unsigned query_blocks, size_t shared_bytes) {
        run(device, "attention_backward", backward_kernel<Width>,
            {key_blocks + query_blocks, TILE_THREADS, shared_bytes}, op, keys, queries, key_blocks);
    };
    /* On sm_80, one grid would cost the blocks that keep keys their second place on each SM. */
    const bool apart = resident(device, QUERY_SHARED) < resident(device, KEY_SHARED);
    start(apart ? keys.order.blocks : 0, 0, KEY_SHARED);
    start(apart ? 0 : keys.order.blocks, queries.blocks, QUERY_SHARED);
    const int key_rows = (int)(op.block.k.rows / op.block.length) * op.block.keys.count;
    if (keys.parts.value > 1)
        run(device, "attention_backward", add_parts_kernel<Width>,
            per_vector(device, key_rows, op.block.k.cols), op, keys, key_rows);
}

void pt_cuda_attention_backward(pt_device *device, const pt_attention_backward *op)
{
    pt_cuda_attention_delta(device, op);
    if (check_head_size(device, op->block.head_size))
        (op->block.head_size == 64 ? attention_backward<64> : attention_backward<128>)(device, *op);
}
