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

/* The most that a block can have on sm_86, sm_89 and sm_120. */
constexpr int SHARED_LIMIT = 99 * 1024;

/* 1 / sqrt(Width). */
template <int Width>
constexpr float SCORE_SCALE = Width == 64 ? 0.125F : 0.08838834764831845F;

struct attention_task {
    int64_t first_query, first_key; /* the rows at which the two ranges start, in this sequence */
    int head;
    int tile; /* 0 starts first, so it should be the one with the most work */
};

/* A grid with a block for each tile of `rows`, in each head of `x`, in each sequence. */
template <int Width, int TileRows, int SharedBytes>
shape per_attention_tile(const pt_attention_block &block, const pt_tensor &x, int rows)
{
    static_assert(Width == 64 || Width == 128);
    static_assert(SharedBytes <= SHARED_LIMIT);
    const int64_t heads = x.rows / block.length * (x.cols / Width);
    return {dim3(heads * pt_ceil_div(rows, TileRows)), dim3(TILE_THREADS), SharedBytes};
}

/*
 * This block's place in such a grid. Blocks start roughly in order. Taking a few heads at a time
 * keeps what they stream in L2; taking their long tiles first leaves short ones for the end.
 */
PT_DEVICE attention_task find_task(const pt_attention_block &block, int heads, int tiles)
{
    constexpr unsigned TOGETHER = 32;
    const unsigned first = blockIdx.x / (TOGETHER * tiles) * TOGETHER;
    const unsigned left = gridDim.x / tiles - first, width = left < TOGETHER ? left : TOGETHER;
    const unsigned within = blockIdx.x - first * tiles, index = first + within % width;
    const int64_t start = (int64_t)(index / heads) * block.length;
    return {start + block.queries.first, start + block.keys.first, (int)(index % heads),
            (int)(within / width)};
}

/* A block that keeps a tile of queries, as the forward pass and the gradient of q do. */
template <int Width, int TileRows>
struct query_task {
    static constexpr int WARP_ROWS = TileRows / TILE_WARPS;
    int64_t row, key_row; /* in the tensors: the tile's first query, and the range's first key */
    int head, col, key_col;
    int queries;                  /* from the tile's first to the end of the range */
    int keys;                     /* those that any of the tile's queries see */
    int warp_first, warp_queries; /* this warp's first position, and `queries` from there */
    bool causal;

    PT_DEVICE explicit query_task(const pt_attention_block &block) : causal(block.causal)
    {
        const int heads = (int)block.q.cols / Width, kv_heads = (int)block.k.cols / Width;
        const int tiles = (block.queries.count + TileRows - 1) / TileRows;
        const attention_task task = find_task(block, heads, tiles);
        const int first = (tiles - 1 - task.tile) * TileRows;
        row = task.first_query + first;
        key_row = task.first_key;
        head = task.head;
        col = head * Width;
        key_col = head / (heads / kv_heads) * Width;
        queries = block.queries.count - first;
        keys = causal && queries > TileRows ? first + TileRows : block.keys.count;
        warp_first = first + warp_offset();
        warp_queries = queries - warp_offset();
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

    /* Whether any of this warp's queries sees a key from `first` on. */
    PT_DEVICE bool warp_sees(int first) const
    {
        return warp_queries > 0 && (!causal || first < warp_first + WARP_ROWS);
    }

    /* Sets hidden scores to -infinity. Only tiles on the diagonal or at the end have any. */
    template <int Slabs, int Cols>
    PT_DEVICE void mask(fragment<Slabs, Cols> &scores, int first) const
    {
        if (first + Cols <= (causal ? warp_first + 1 : keys))
            return;
        scores.each([&](int r, int c) {
            const int seen = causal ? warp_first + scores.row_of(r) + 1 : keys;
            if (first + scores.col_of(c) >= seen)
                scores(r, c) = -INFINITY;
        });
    }
};

inline bool check_head_size(pt_device *device, int64_t size)
{
    if (size != 64 && size != 128)
        pt_cuda_fail(device, "the cuda back end handles heads of 64 or 128, not %lld",
                     (long long)size);
    return !pt_cuda_failed(device);
}

} // namespace pt

#endif
