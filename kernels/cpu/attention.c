/*
 * Attention. Both passes work in tiles, as FlashAttention does, and only a tile of
 * scores exists at a time, on the stack. It has a row for each key and a column for each query, so
 * a vector holds the softmaxes of several queries, and no sum runs across its lanes.
 */
#include "kernels/cpu/operations.h"
#include "kernels/dropout.h"

enum { QUERY_TILE = 64, KEY_TILE = 96, MAX_HEAD_DIM = 512 };

/* Of a matrix with a column for each query. The extra line spreads its rows over the cache. */
enum { QUERY_STRIDE = QUERY_TILE + 16 };

/* Some queries of one head against some keys. Rows count from the start of the sequence. */
struct score_tile {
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
    if (size > MAX_HEAD_DIM)
        pt_cpu_fail(device, "the cpu backend has no attention for heads of size %d, only up to %d",
                    size, MAX_HEAD_DIM);
    return !pt_cpu_failed(device);
}

/* `head` counts through all sequences. The tile has no keys yet. */
PT_INLINE struct score_tile tile_at(const struct pt_attention_block *block, int64_t head,
                                    int64_t down)
{
    return (struct score_tile){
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
PT_INLINE int64_t latest_key(const struct score_tile *tile, int64_t query)
{
    const struct pt_attention_block *block = tile->block;
    return tile->first_query + query - block->queries.first + block->mask.offset +
           block->keys.first;
}

PT_INLINE int64_t earliest_key(const struct score_tile *tile, int64_t query)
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
PT_INLINE int64_t first_visible(const struct score_tile *tile)
{
    return (earliest_key(tile, 0) - tile->block->keys.first) / KEY_TILE;
}

/* Moves to a tile of keys, less those that no query sees. Returns false if that leaves none. */
PT_INLINE bool move_to_keys(struct score_tile *tile, int64_t across)
{
    struct pt_row_range keys = tile->block->keys;
    int64_t first = keys.first + across * KEY_TILE;
    int64_t end = pt_min(latest_key(tile, tile->queries - 1) + 1, keys.first + keys.count);
    tile->first_key = pt_max(first, earliest_key(tile, 0));
    tile->keys = pt_min(first + KEY_TILE, end) - tile->first_key;
    return tile->keys > 0;
}

/* The tile's window on a tensor with a row per query: q, out, lse and their like. */
PT_INLINE struct pt_tensor at_queries(const struct score_tile *tile, struct pt_tensor tensor)
{
    int64_t width = tensor.cols / heads_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_query;
    return pt_cols(pt_rows(tensor, first, tile->queries), tile->head * width, width);
}

PT_INLINE struct pt_tensor at_keys(const struct score_tile *tile, struct pt_tensor tensor)
{
    int64_t width = tensor.cols / (tile->block->k.cols / tile->block->head_dim);
    int64_t head = tile->head / group_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_key;
    return pt_cols(pt_rows(tensor, first, tile->keys), head * width, width);
}

/* `room` as a matrix with a column for each of the tile's queries. */
PT_INLINE struct pt_tensor by_query(const struct score_tile *tile, int64_t rows, float *room)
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
PT_INLINE struct pt_tensor transposed(const struct score_tile *tile, struct pt_tensor tensor,
                                      float factor, float *room)
{
    struct pt_tensor x = at_queries(tile, tensor), out = by_query(tile, x.cols, room);
    transpose(out, x, factor, false);
    return out;
}

PT_INLINE bool wholly_visible(const struct score_tile *tile)
{
    return earliest_key(tile, tile->queries - 1) <= tile->first_key &&
           latest_key(tile, 0) >= tile->first_key + tile->keys - 1;
}

/* A key is hidden from the queries before it, and from the first that is too far after it on. */
PT_INLINE void apply_mask(const struct score_tile *tile, struct pt_tensor scores)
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
PT_INLINE struct pt_tensor scores_of(enum pt_isa isa, const struct score_tile *tile,
                                     struct pt_tensor keys, struct pt_tensor queries, float *room)
{
    struct pt_tensor scores = by_query(tile, tile->keys, room);
    pt_cpu_small_matmul(isa, &(struct pt_matmul){.out = scores, keys, queries});
    if (!wholly_visible(tile))
        apply_mask(tile, scores);
    return scores;
}

/* Fills in the dropout seed of each of the tile's queries. */
PT_INLINE void seed_queries(const struct score_tile *tile, uint32_t *seeds)
{
    const struct pt_attention_block *block = tile->block;
    uint32_t seed =
        pt_dropout_head_seed(block->dropout, tile->sequence, block->first_head + (int)tile->head);
    for (int64_t query = 0; query < tile->queries; query++)
        seeds[query] = pt_dropout_row_seed(block->dropout, seed, (int)(tile->first_query + query));
}

/* Dropout, in place, of a matrix shaped like the scores. */
PT_INLINE void drop(const struct score_tile *tile, const uint32_t *seeds, struct pt_tensor x)
{
    struct pt_dropout_rate rate = pt_dropout_rate_of(tile->block->dropout.probability);
    for (int64_t key = 0; rate.threshold && key < x.rows; key++) {
        int place = pt_place_of(tile->block->key_places, (int)(tile->first_key + key));
        float *row = pt_row(x, key);
#pragma omp simd
        for (int64_t i = 0; i < x.cols; i++)
            row[i] *= pt_dropout_factor(rate, seeds[i], place);
    }
}

/* The forward pass. */
struct forward {
    const struct pt_attention *op;
    enum pt_isa isa;
};

/* Each query's softmax so far: its sum, and its column of `out`, are in units of e^largest. */
struct softmax {
    _Alignas(64) float largest[QUERY_TILE];
    double sum[QUERY_TILE];
    struct pt_tensor out; /* [value_size, queries] */
};

/* Turns scores into weights, and brings the softmax to their unit. */
PT_INLINE void weigh(struct softmax *softmax, struct pt_tensor scores)
{
    _Alignas(64) float shift[QUERY_TILE], fade[QUERY_TILE], sum[QUERY_TILE] = {0};
    int64_t queries = scores.cols;
    memcpy(shift, softmax->largest, sizeof shift);
    for (int64_t key = 0; key < scores.rows; key++)
        pt_keep_larger(shift, pt_row(scores, key), queries);
#pragma omp simd
    for (int64_t i = 0; i < queries; i++) {
        float before = softmax->largest[i];
        softmax->largest[i] = shift[i];
        shift[i] = pt_shift_for(shift[i]);
        fade[i] = pt_exp(before - shift[i]);
    }
    for (int64_t key = 0; key < scores.rows; key++) {
        float *score = pt_row(scores, key);
#pragma omp simd
        for (int64_t i = 0; i < queries; i++) {
            score[i] = pt_exp(score[i] - shift[i]);
            sum[i] += score[i];
        }
    }
#pragma omp simd
    for (int64_t i = 0; i < queries; i++)
        softmax->sum[i] = softmax->sum[i] * fade[i] + sum[i];
    for (int64_t row = 0; row < softmax->out.rows; row++)
        pt_multiply(pt_row(softmax->out, row), fade, queries);
}

/* An earlier result is a softmax whose sum is 1 in units of e^lse. */
PT_INLINE struct softmax resume(const struct pt_attention *op, const struct score_tile *tile,
                                float *room)
{
    struct softmax softmax = {.out = by_query(tile, op->block.value_size, room)};
    struct pt_tensor lse = at_queries(tile, op->lse);
    for (int64_t query = 0; query < tile->queries; query++) {
        softmax.largest[query] = op->accumulate ? *pt_row(lse, query) : -INFINITY;
        softmax.sum[query] = 1;
    }
    if (op->accumulate)
        transposed(tile, op->out, 1, room);
    else
        pt_clear(room, softmax.out.rows * QUERY_STRIDE);
    return softmax;
}

/* A sink has a weight like any key, and no value to add. */
PT_INLINE void add_sink(struct softmax *softmax, const struct score_tile *tile, float *room)
{
    for (int64_t query = 0; query < tile->queries; query++)
        room[query] = pt_row(tile->block->sinks, 0)[tile->head];
    weigh(softmax, by_query(tile, 1, room));
}

PT_INLINE void finish(const struct pt_attention *op, const struct score_tile *tile,
                      const struct softmax *softmax)
{
    struct pt_tensor out = at_queries(tile, op->out), lse = at_queries(tile, op->lse);
    transpose(out, softmax->out, 1, false);
    for (int64_t row = 0; row < out.rows; row++) {
        double sum = softmax->sum[row];
        pt_scale_row(pt_row(out, row), pt_row(out, row), sum == 0 ? 0 : (float)(1 / sum), out.cols);
        *pt_row(lse, row) = (float)(softmax->largest[row] + log(sum));
    }
}

PT_LOOP(attend, const struct forward *forward, int64_t item)
{
    const struct pt_attention_block *block = &forward->op->block;
    struct {
        _Alignas(64) float scores[KEY_TILE * QUERY_STRIDE];
        float keys[KEY_TILE * MAX_HEAD_DIM];
        float q[MAX_HEAD_DIM * QUERY_STRIDE], out[MAX_HEAD_DIM * QUERY_STRIDE];
        uint32_t seeds[QUERY_TILE];
    } room;
    struct score_tile tile = tile_at(block, item / query_tiles(block), item % query_tiles(block));
    struct pt_tensor q = transposed(&tile, block->q, block->scale, room.q);
    struct softmax softmax = resume(forward->op, &tile, room.out);
    seed_queries(&tile, room.seeds);
    if (block->sinks.data)
        add_sink(&softmax, &tile, room.scores);
    for (int64_t across = first_visible(&tile); move_to_keys(&tile, across); across++) {
        struct pt_tensor k = packed(at_keys(&tile, block->k), 1, room.keys);
        struct pt_tensor weights = scores_of(forward->isa, &tile, k, q, room.scores);
        weigh(&softmax, weights);
        drop(&tile, room.seeds, weights);
        struct pt_tensor v = packed(at_keys(&tile, block->v), 1, room.keys);
        pt_cpu_small_matmul(
            forward->isa,
            &(struct pt_matmul){softmax.out, v, weights, .transpose_a = true, .accumulate = true});
    }
    finish(forward->op, &tile, &softmax);
}

void pt_cpu_attention(struct pt_device *device, const struct pt_attention *op)
{
    int64_t tiles = query_tiles(&op->block);
    if (heads_fit(device, &op->block))
        pt_cpu_for(device, all_heads(&op->block) * tiles, head_cost(&op->block) / tiles, attend,
                   &(struct forward){op, device->isa});
}

/*
 * The backward pass. With p = e^(score - lse) and ds = p * (dout v^T - delta):
 * dq += scale * ds k, dk += scale * ds^T q, and dv += p^T dout. A sink's value is 0, so its ds is
 * -p * delta. Dropout applies to dout v^T, and to the p of dv.
 */

enum { SPAN = 2 }; /* key tiles that an item takes, when the keys are shared out */

/* `query` counts through the ranges of all sequences. */
PT_INLINE int64_t row_of(const struct pt_attention_block *block, int64_t query)
{
    struct pt_row_range queries = block->queries;
    return query / queries.count * block->length + queries.first + query % queries.count;
}

PT_INLINE int64_t all_queries(const struct pt_attention_block *block)
{
    return block->q.rows / block->length * block->queries.count;
}

PT_LOOP(delta_row, const struct pt_attention_backward *op, int64_t query)
{
    int64_t row = row_of(&op->block, query);
    const float *out = pt_row(op->out, row), *dout = pt_row(op->dout, row);
    int64_t size = op->out.cols / op->delta.cols;
    for (int64_t head = 0; head < op->delta.cols; head++)
        pt_row(op->delta, row)[head] = (float)pt_dot(out + head * size, dout + head * size, size);
}

PT_LOOP(add_to_dsink, const struct pt_attention_backward *op, int64_t head)
{
    float sink = pt_row(op->block.sinks, 0)[head];
    double sum = 0;
    for (int64_t query = 0; query < all_queries(&op->block); query++) {
        int64_t row = row_of(&op->block, query);
        sum += pt_exp(sink - pt_row(op->lse, row)[head]) * pt_row(op->delta, row)[head];
    }
    pt_row(op->dsinks, 0)[head] -= (float)sum;
}

/* One pass over the scores, for one or both kinds of gradient. */
struct pass {
    const struct pt_attention_backward *op;
    enum pt_isa isa;
    bool of_queries, of_keys;
    int64_t heads, query_tiles, key_tiles; /* that one item takes */
};

/* A tile of queries, as the matmuls need it. A name that ends in _t is of a transpose. */
struct queries {
    struct pt_tensor q, q_t; /* scaled */
    struct pt_tensor dout, dout_t, dq_t;
    _Alignas(64) float lse[QUERY_TILE], delta[QUERY_TILE];
    uint32_t seeds[QUERY_TILE];
    float rows[2][QUERY_TILE * MAX_HEAD_DIM], columns[3][MAX_HEAD_DIM * QUERY_STRIDE];
};

PT_INLINE void load_queries(const struct pt_attention_backward *op, const struct score_tile *tile,
                            struct queries *queries)
{
    float scale = op->block.scale;
    queries->q = packed(at_queries(tile, op->block.q), scale, queries->rows[0]);
    queries->dout = packed(at_queries(tile, op->dout), 1, queries->rows[1]);
    queries->q_t = transposed(tile, op->block.q, scale, queries->columns[0]);
    queries->dout_t = transposed(tile, op->dout, 1, queries->columns[1]);
    queries->dq_t = by_query(tile, op->block.head_dim, queries->columns[2]);
    pt_clear(queries->dq_t.data, queries->dq_t.rows * QUERY_STRIDE);
    transposed(tile, op->lse, 1, queries->lse);
    transposed(tile, op->delta, 1, queries->delta);
    seed_queries(tile, queries->seeds);
}

PT_INLINE void visit_keys(const struct pass *pass, const struct score_tile *tile,
                          const struct queries *queries)
{
    const struct pt_attention_backward *op = pass->op;
    _Alignas(64) float room[2][KEY_TILE * QUERY_STRIDE], keys[KEY_TILE * MAX_HEAD_DIM];
    struct pt_tensor ds = by_query(tile, tile->keys, room[0]);
    pt_cpu_small_matmul(
        pass->isa, &(struct pt_matmul){.out = ds, at_keys(tile, op->block.v), queries->dout_t});
    drop(tile, queries->seeds, ds);
    struct pt_tensor k = packed(at_keys(tile, op->block.k), 1, keys);
    struct pt_tensor p = scores_of(pass->isa, tile, k, queries->q_t, room[1]);
    for (int64_t key = 0; key < p.rows; key++) {
        float *weight = pt_row(p, key), *dscore = pt_row(ds, key);
#pragma omp simd
        for (int64_t i = 0; i < p.cols; i++) {
            weight[i] = pt_exp(weight[i] - queries->lse[i]);
            dscore[i] = weight[i] * (dscore[i] - queries->delta[i]);
        }
    }
    if (pass->of_keys) {
        drop(tile, queries->seeds, p);
        pt_cpu_small_matmul(pass->isa, &(struct pt_matmul){at_keys(tile, op->dv), p, queries->dout,
                                                           .accumulate = true});
        pt_cpu_small_matmul(pass->isa, &(struct pt_matmul){at_keys(tile, op->dk), ds, queries->q,
                                                           .accumulate = true});
    }
    if (pass->of_queries)
        pt_cpu_small_matmul(
            pass->isa,
            &(struct pt_matmul){queries->dq_t, k, ds, .transpose_a = true, .accumulate = true});
}

PT_INLINE void visit_queries(const struct pass *pass, struct score_tile tile, int64_t first_across)
{
    int64_t across = pt_max(first_across, first_visible(&tile));
    int64_t end = first_across + pass->key_tiles;
    if (across >= end || !move_to_keys(&tile, across))
        return;
    struct queries queries;
    load_queries(pass->op, &tile, &queries);
    for (; across < end && move_to_keys(&tile, across); across++)
        visit_keys(pass, &tile, &queries);
    if (pass->of_queries)
        transpose(at_queries(&tile, pass->op->dq), queries.dq_t, tile.block->scale, true);
}

static int64_t key_tiles(const struct pt_attention_block *block)
{
    return pt_ceil_div(block->keys.count, KEY_TILE);
}

/* Items are numbered by head, then by queries, then by keys. */
PT_LOOP(visit, const struct pass *pass, int64_t item)
{
    const struct pt_attention_block *block = &pass->op->block;
    int64_t wide = pt_ceil_div(key_tiles(block), pass->key_tiles);
    int64_t high = query_tiles(block) / pass->query_tiles;
    int64_t head = item / wide / high * pass->heads, down = item / wide % high * pass->query_tiles;
    for (int64_t h = head; h < head + pass->heads; h++)
        for (int64_t d = down; d < down + pass->query_tiles; d++)
            visit_queries(pass, tile_at(block, h, d), item % wide * pass->key_tiles);
}

static void run(struct pt_device *device, struct pass pass)
{
    const struct pt_attention_block *block = &pass.op->block;
    int64_t parts =
        query_tiles(block) / pass.query_tiles * pt_ceil_div(key_tiles(block), pass.key_tiles);
    pt_cpu_for(device, all_heads(block) / pass.heads * parts,
               2 * head_cost(block) * pass.heads / parts, visit, &pass);
}

static void clear_gradients(struct pt_device *device, const struct pt_attention_backward *op)
{
    struct pt_row_range queries = op->block.queries, keys = op->block.keys;
    for (int64_t start = 0; start < op->block.q.rows; start += op->block.length) {
        pt_cpu_fill(device, pt_rows(op->dq, start + queries.first, queries.count), 0);
        pt_cpu_fill(device, pt_rows(op->dk, start + keys.first, keys.count), 0);
        pt_cpu_fill(device, pt_rows(op->dv, start + keys.first, keys.count), 0);
    }
}

/*
 * A thread that has a whole key head does five matmuls for each tile. If that would leave threads
 * idle, two finer passes do seven between them. Both ways add in the same order.
 */
void pt_cpu_attention_backward(struct pt_device *device, const struct pt_attention_backward *op)
{
    const struct pt_attention_block *block = &op->block;
    if (!heads_fit(device, block))
        return;
    pt_cpu_for(device, all_queries(block), op->out.cols, delta_row, op);
    if (block->sinks.data)
        pt_cpu_for(device, heads_of(block), 8 * all_queries(block), add_to_dsink, op);
    if (!op->accumulate)
        clear_gradients(device, op);
    int64_t group = group_of(block), key_heads = all_heads(block) / group;
    int64_t down = query_tiles(block), across = key_tiles(block);
    int team = pt_cpu_team(device, all_heads(block) * 2 * head_cost(block));
    if (5 * pt_round_up(key_heads, team) <= 7 * key_heads) {
        run(device, (struct pass){op, device->isa, true, true, group, down, across});
    } else {
        run(device, (struct pass){op, device->isa, true, false, 1, 1, across});
        run(device, (struct pass){op, device->isa, false, true, group, down, SPAN});
    }
}
