/*
 * What the attention kernels share. They follow FlashAttention-2 (Dao, 2023): a block keeps one
 * tile of one head of one sequence, and streams the other side's tiles past it. Scores exist only
 * in registers. Positions count from the start of their range, so under a causal mask query i sees
 * key j if j <= i.
 */
#ifndef PENTAD_KERNELS_CUDA_ATTENTION_CUH
#define PENTAD_KERNELS_CUDA_ATTENTION_CUH

#include "kernels/cuda/tile.cuh"

namespace pt
{

/* 1 / sqrt(Width). */
template <int Width>
constexpr float SCORE_SCALE = Width == 64 ? 0.125F : 0.08838834764831845F;

/*
 * Divides numbers below 2^31 by a multiplication and a shift. A true division goes through the
 * floating-point unit, so its result takes a register in each thread, and not one for the warp.
 */
struct divisor {
    unsigned value, shift = 31, factor;

    explicit divisor(int64_t by) : value(by)
    {
        while ((uint64_t)1 << (shift - 31) < value)
            shift++;
        factor = (((uint64_t)1 << shift) + value - 1) / value;
    }

    PT_DEVICE unsigned quotient(unsigned n) const
    {
        return (unsigned)((uint64_t)n * factor >> shift);
    }
};

/*
 * The order of the blocks, which start roughly by their numbers. Under a causal mask tiles differ
 * in length, and a long one that starts late leaves the rest of the GPU idle. So the heads of all
 * sequences are taken in batches whose streamed tiles L2 can hold, and in each batch all the
 * longest tiles come first.
 */
struct tile_order {
    divisor heads, batch_blocks, width, last_width; /* a batch's width is its number of heads */
    unsigned tiles, last_batch, blocks;

    struct position {
        int sequence, head, tile; /* tile 0 is the longest */
    };

    /* Each `sharing` neighbouring heads stream the same two matrices of `streamed` rows. */
    static tile_order of(const pt_attention_block &block, int64_t heads, int64_t tiles,
                         int64_t sharing, int streamed)
    {
        constexpr int64_t CACHED_BYTES = 16 << 20, MOST = 32;
        const int64_t bytes = (int64_t)2 * streamed * block.head_size * (int64_t)sizeof(bf16);
        const int64_t all = block.q.rows / block.length * heads, streams = pt_max(1, all / sharing);
        const int64_t batches = pt_ceil_div(streams, pt_max(1, pt_min(MOST, CACHED_BYTES / bytes)));
        const int64_t width = pt_ceil_div(streams, batches) * sharing;
        const int64_t last = (streams * sharing - 1) / width;
        return {divisor(heads),         divisor(width * tiles),
                divisor(width),         divisor(streams * sharing - last * width),
                (unsigned)tiles,        (unsigned)last,
                (unsigned)(all * tiles)};
    }

    PT_DEVICE position find(unsigned block) const
    {
        const unsigned batch = batch_blocks.quotient(block),
                       within = block - batch * batch_blocks.value;
        const divisor across = batch == last_batch ? last_width : width;
        const unsigned tile = across.quotient(within);
        const unsigned index = batch * width.value + within - tile * across.value;
        const unsigned sequence = heads.quotient(index);
        return {(int)sequence, (int)(index - sequence * heads.value), (int)tile};
    }
};

/* A block that keeps a tile of queries, as the forward pass and the gradient of q do. */
template <int Width, int TileRows>
struct query_task {
    static constexpr int WARP_ROWS = TileRows / TILE_WARPS;
    int row, key_row; /* in the tensors: the tile's first query, and the range's first key */
    int head, col, key_col;
    int queries, keys; /* from the tile's first to the end of the range; those the tile sees */
    int warp_first;    /* the position of this warp's first query */
    int warp_queries, warp_keys;
    bool causal;

    static tile_order order(const pt_attention_block &block)
    {
        return tile_order::of(block, block.q.cols / Width,
                              pt_ceil_div(block.queries.count, TileRows),
                              block.q.cols / block.k.cols, block.keys.count);
    }

    PT_DEVICE query_task(const pt_attention_block &block, const tile_order &order, unsigned number)
        : causal(block.mask.offset == 0)
    {
        const tile_order::position own = order.find(number);
        const int first = ((int)order.tiles - 1 - own.tile) * TileRows;
        const int sequence = own.sequence * block.length;
        row = sequence + block.queries.first + first;
        key_row = sequence + block.keys.first;
        head = own.head;
        col = head * Width;
        key_col = (int)order.heads.quotient(head * ((unsigned)block.k.cols / Width)) * Width;
        queries = block.queries.count - first;
        keys = causal && queries > TileRows ? first + TileRows : block.keys.count;
        warp_first = first + warp_offset();
        warp_queries = queries - warp_offset();
        warp_keys = warp_queries <= 0 ? 0 : causal ? warp_first + WARP_ROWS : keys;
    }

    static PT_DEVICE int warp_offset()
    {
        return warp_index() * WARP_ROWS;
    }

    template <int Rows>
    PT_DEVICE void fetch_keys(tile<Width> to, const pt_tensor &from, int first) const
    {
        to.template fetch<Rows>(at(from, key_row + first, key_col), from.stride, keys - first);
    }

    /* Sets hidden scores to -infinity. Only tiles on the diagonal or at the end have any. */
    template <int Slabs, int Cols>
    PT_DEVICE void mask(fragment<Slabs, Cols> &scores, int first) const
    {
        if (first + Cols <= (causal ? warp_first + 1 : keys))
            return;
        scores.each_row([&](int r) {
            const int seen = (causal ? warp_first + scores.row_of(r) + 1 : keys) - first;
            scores.each_col([&](int c) {
                if (scores.col_step(c) >= seen - scores.col_of(0))
                    scores(r, c) = -INFINITY;
            });
        });
    }
};

} // namespace pt

#endif
