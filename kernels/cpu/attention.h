/*
 * What attention's two passes share. They work in tiles, as FlashAttention does, and only a tile of
 * scores exists at a time, on the stack. It has a row for each key and a column for each query, so
 * a vector holds the softmaxes of several queries, and no sum runs across its lanes.
 */
#ifndef PENTAD_KERNELS_CPU_ATTENTION_H
#define PENTAD_KERNELS_CPU_ATTENTION_H

#include "common/arithmetic.h"
#include "kernels/cpu/device.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/vector.h"

enum { QUERY_TILE = 64, KEY_TILE = 96, MAX_HEAD_SIZE = 512 };

/* Of a matrix with a column for each query. The extra line spreads its rows over the cache. */
enum { QUERY_STRIDE = QUERY_TILE + 16 };

/* Some queries of one head against some keys. Rows count from the start of the sequence. */
struct tile {
    const struct pt_attention_block *block;
    int64_t sequence, head;
    int64_t first_query, queries, first_key, keys;
};

PT_INLINE int64_t heads_of(const struct pt_attention_block *block)
{
    return block->q.cols / block->head_dim;
}

/* The query heads that share a key head. */
PT_INLINE int64_t group_of(const struct pt_attention_block *block)
{
    return block->q.cols / block->k.cols;
}

PT_INLINE int64_t all_heads(const struct pt_attention_block *block)
{
    return block->q.rows / block->length * heads_of(block);
}

PT_INLINE int64_t query_tiles(const struct pt_attention_block *block)
{
    return pt_ceil_div(block->queries.count, QUERY_TILE);
}

/* The work of one head's forward pass: an exponential and two short dot products per score. */
PT_INLINE int64_t head_cost(const struct pt_attention_block *block)
{
    int64_t keys = block->keys.count;
    if (block->mask.window)
        keys = pt_min(keys, (int64_t)block->mask.window + QUERY_TILE);
    return block->queries.count * keys * (2 + (block->head_dim + block->value_size) / 16);
}

/* False, with the device's failure, if a tile of such heads has no room. */
PT_INLINE bool heads_fit(struct pt_device *device, const struct pt_attention_block *block)
{
    int size = (int)pt_max(block->head_dim, block->value_size);
    if (size > MAX_HEAD_SIZE)
        pt_cpu_fail(device,
                    "the cpu backend has no attention for heads of size %d, only up to "
                    "%d",
                    size, MAX_HEAD_SIZE);
    return !pt_cpu_failed(device);
}

/* `head` counts through all sequences. The tile has no keys yet. */
PT_INLINE struct tile tile_at(const struct pt_attention_block *block, int64_t head, int64_t down)
{
    return (struct tile){
        .block = block,
        .sequence = head / heads_of(block),
        .head = head % heads_of(block),
        .first_query = block->queries.first + down * QUERY_TILE,
        .queries = pt_min(QUERY_TILE, block->queries.count - down * QUERY_TILE),
    };
}

/*
 * The tile's query number `query` sees the keys from earliest_key() to latest_key(), as far as the
 * block has them. Neither falls from one query to the next.
 */
PT_INLINE int64_t latest_key(const struct tile *tile, int64_t query)
{
    const struct pt_attention_block *block = tile->block;
    return tile->first_query + query - block->queries.first + block->mask.offset +
           block->keys.first;
}

PT_INLINE int64_t earliest_key(const struct tile *tile, int64_t query)
{
    const struct pt_attention_mask *mask = &tile->block->mask;
    int64_t latest = latest_key(tile, query), reach = latest - tile->block->keys.first;
    int64_t row = tile->sequence * tile->block->length + tile->first_query + query;
    if (mask->window)
        reach = pt_min(reach, mask->window - 1);
    if (mask->positions.data)
        reach = pt_min(reach, pt_int_row(mask->positions, 0)[row]);
    return latest - reach;
}

/* The number of the first tile of keys of which a query may see anything. */
PT_INLINE int64_t first_visible(const struct tile *tile)
{
    return (earliest_key(tile, 0) - tile->block->keys.first) / KEY_TILE;
}

/* Moves to a tile of keys, less those that no query sees. Returns false if that leaves none. */
PT_INLINE bool move_to_keys(struct tile *tile, int64_t across)
{
    struct pt_row_range keys = tile->block->keys;
    int64_t first = keys.first + across * KEY_TILE;
    int64_t end = pt_min(latest_key(tile, tile->queries - 1) + 1, keys.first + keys.count);
    tile->first_key = pt_max(first, earliest_key(tile, 0));
    tile->keys = pt_min(first + KEY_TILE, end) - tile->first_key;
    return tile->keys > 0;
}

/* The tile's window on a tensor with a row per query: q, out, lse and their like. */
PT_INLINE struct pt_tensor at_queries(const struct tile *tile, struct pt_tensor tensor)
{
    int64_t width = tensor.cols / heads_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_query;
    return pt_cols(pt_rows(tensor, first, tile->queries), tile->head * width, width);
}

PT_INLINE struct pt_tensor at_keys(const struct tile *tile, struct pt_tensor tensor)
{
    int64_t width = tensor.cols / (tile->block->k.cols / tile->block->head_dim);
    int64_t head = tile->head / group_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_key;
    return pt_cols(pt_rows(tensor, first, tile->keys), head * width, width);
}

/* `room` as a matrix with a column for each of the tile's queries. */
PT_INLINE struct pt_tensor by_query(const struct tile *tile, int64_t rows, float *room)
{
    return (struct pt_tensor){room, PT_FP32, rows, tile->queries, QUERY_STRIDE};
}

/* Returns factor * x, dense. Where they lie, x's rows may all compete for a few cache sets. */
PT_INLINE struct pt_tensor packed(struct pt_tensor x, float factor, float *room)
{
    for (int64_t row = 0; row < x.rows; row++)
        pt_scale_row(room + row * x.cols, pt_row(x, row), factor, x.cols);
    return pt_tensor_at(room, PT_FP32, x.rows, x.cols);
}

/* out = factor * x^T, plus the old out if `accumulate`. */
PT_INLINE void transpose(struct pt_tensor out, struct pt_tensor x, float factor, bool accumulate)
{
    for (int64_t row = 0; row < out.rows; row++) {
        float *to = pt_row(out, row);
#pragma omp simd
        for (int64_t col = 0; col < out.cols; col++)
            to[col] = factor * pt_row(x, col)[row] + (accumulate ? to[col] : 0);
    }
}

/* Returns factor times the transpose of at_queries(). */
PT_INLINE struct pt_tensor transposed(const struct tile *tile, struct pt_tensor tensor,
                                      float factor, float *room)
{
    struct pt_tensor x = at_queries(tile, tensor), out = by_query(tile, x.cols, room);
    transpose(out, x, factor, false);
    return out;
}

PT_INLINE bool wholly_visible(const struct tile *tile)
{
    return earliest_key(tile, tile->queries - 1) <= tile->first_key &&
           latest_key(tile, 0) >= tile->first_key + tile->keys - 1;
}

/* A key is hidden from the queries before it, and from the first that is too far after it on. */
PT_INLINE void apply_mask(const struct tile *tile, struct pt_tensor scores)
{
    int64_t within_reach = 0;
    for (int64_t row = 0; row < scores.rows; row++) {
        int64_t key = tile->first_key + row, before = key - latest_key(tile, 0);
        float *score = pt_row(scores, row);
        while (within_reach < scores.cols && earliest_key(tile, within_reach) <= key)
            within_reach++;
#pragma omp simd
        for (int64_t query = 0; query < before; query++)
            score[query] = -INFINITY;
#pragma omp simd
        for (int64_t query = within_reach; query < scores.cols; query++)
            score[query] = -INFINITY;
    }
}

/* Returns keys times transposed queries, with -infinity where the query does not see the key. */
PT_INLINE struct pt_tensor scores_of(enum pt_isa isa, const struct tile *tile,
                                     struct pt_tensor keys, struct pt_tensor queries, float *room)
{
    struct pt_tensor scores = by_query(tile, tile->keys, room);
    pt_cpu_small_product(isa, &(struct pt_matmul){.out = scores, keys, queries});
    if (!wholly_visible(tile))
        apply_mask(tile, scores);
    return scores;
}

#endif
