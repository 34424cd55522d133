/*
 * Attention in tiles, as in FlashAttention. Only a tile of scores exists at a time, on the stack;
 * the sums build up in the outputs themselves, so the head size has no limit.
 */
#include "common/arithmetic.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector.h"

enum { QUERY_TILE = 64, KEY_TILE = 256 };

/* Some queries of one head against some keys. Rows count from the start of the sequence. */
struct tile {
    const struct pt_attention_block *block;
    int64_t sequence, head;
    int64_t first_query, queries, first_key, keys;
};

static int64_t heads_of(const struct pt_attention_block *block)
{
    return block->q.cols / block->head_size;
}

/* The query heads that share a key head. */
static int64_t group_of(const struct pt_attention_block *block)
{
    return block->q.cols / block->k.cols;
}

static int64_t all_heads(const struct pt_attention_block *block)
{
    return block->q.rows / block->length * heads_of(block);
}

static int64_t query_tiles(const struct pt_attention_block *block)
{
    return pt_ceil_div(block->queries.count, QUERY_TILE);
}

static int64_t key_tiles(const struct pt_attention_block *block)
{
    return pt_ceil_div(block->keys.count, KEY_TILE);
}

static float scale_of(const struct pt_attention_block *block)
{
    return 1 / sqrtf((float)block->head_size);
}

/* `head` counts through all sequences. Keys that none of the queries sees are left out. */
static struct tile tile_at(const struct pt_attention_block *block, int64_t head, int64_t down,
                           int64_t across)
{
    struct tile tile = {
        .block = block,
        .sequence = head / heads_of(block),
        .head = head % heads_of(block),
        .first_query = block->queries.first + down * QUERY_TILE,
        .queries = pt_min(QUERY_TILE, block->queries.count - down * QUERY_TILE),
        .first_key = block->keys.first + across * KEY_TILE,
        .keys = pt_min(KEY_TILE, block->keys.count - across * KEY_TILE),
    };
    if (block->causal)
        tile.keys = pt_min(tile.keys, tile.first_query + tile.queries - tile.first_key);
    return tile;
}

/* How many of the tile's keys its query `row` sees. */
PT_INLINE int64_t visible_keys(const struct tile *tile, int64_t row)
{
    if (!tile->block->causal)
        return tile->keys;
    return pt_min(tile->keys, tile->first_query + row + 1 - tile->first_key);
}

/* The tile's window on a tensor with a row per query: q, out, lse and their like. */
static struct pt_tensor at_queries(const struct tile *tile, struct pt_tensor tensor)
{
    int64_t width = tensor.cols / heads_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_query;
    return pt_cols(pt_rows(tensor, first, tile->queries), tile->head * width, width);
}

static struct pt_tensor at_keys(const struct tile *tile, struct pt_tensor tensor)
{
    int64_t width = tile->block->head_size, head = tile->head / group_of(tile->block);
    int64_t first = tile->sequence * tile->block->length + tile->first_key;
    return pt_cols(pt_rows(tensor, first, tile->keys), head * width, width);
}

/* Returns scale * queries keys^T, [tile.queries, tile.keys], stored in `room`. */
static struct pt_tensor pair_up(const struct tile *tile, struct pt_tensor queries,
                                struct pt_tensor keys, float scale, float *room)
{
    struct pt_matmul product = {
        .out = pt_tensor_at(room, PT_FP32, tile->queries, tile->keys),
        .a = at_queries(tile, queries),
        .b = at_keys(tile, keys),
        .transpose_b = true,
    };
    pt_cpu_gemm(&product, scale);
    return product.out;
}

/* for_queries += scale * weights keys */
static void add_to_queries(const struct tile *tile, struct pt_tensor for_queries,
                           struct pt_tensor weights, struct pt_tensor keys, float scale)
{
    struct pt_matmul product = {
        .out = at_queries(tile, for_queries),
        .a = weights,
        .b = at_keys(tile, keys),
        .accumulate = true,
    };
    pt_cpu_gemm(&product, scale);
}

/* for_keys += scale * weights^T queries */
static void add_to_keys(const struct tile *tile, struct pt_tensor for_keys,
                        struct pt_tensor weights, struct pt_tensor queries, float scale)
{
    struct pt_matmul product = {
        .out = at_keys(tile, for_keys),
        .a = weights,
        .b = at_queries(tile, queries),
        .transpose_a = true,
        .accumulate = true,
    };
    pt_cpu_gemm(&product, scale);
}

/* One query's softmax so far: `sum`, and its row of out, are in units of e^largest. */
struct softmax {
    float largest;
    double sum;
};

PT_INLINE void attend_to_tile(const struct pt_attention *op, const struct tile *tile,
                              struct softmax *softmax)
{
    _Alignas(64) float room[QUERY_TILE * KEY_TILE];
    struct pt_tensor scores = pair_up(tile, op->block.q, op->block.k, scale_of(&op->block), room);
    struct pt_tensor out = at_queries(tile, op->out);
    for (int64_t row = 0; row < tile->queries; row++) {
        float *score = pt_row(scores, row);
        int64_t visible = visible_keys(tile, row);
        float largest = pt_largest(score, visible, softmax[row].largest);
        float shift = pt_shift_for(largest), fade = pt_exp(softmax[row].largest - shift);
        softmax[row].largest = largest;
        softmax[row].sum = softmax[row].sum * fade + pt_exponentiate(score, visible, shift);
        pt_clear(score + visible, tile->keys - visible);
        pt_scale(pt_row(out, row), pt_row(out, row), fade, out.cols);
    }
    add_to_queries(tile, op->out, scores, op->block.v, 1);
}

PT_VECTORISED static void attend(const void *operation, int64_t item)
{
    const struct pt_attention *op = operation;
    int64_t head = item / query_tiles(&op->block), down = item % query_tiles(&op->block);
    struct tile tile = tile_at(&op->block, head, down, 0);
    struct pt_tensor out = at_queries(&tile, op->out), lse = at_queries(&tile, op->lse);

    /* An earlier result is a softmax whose sum is 1 in units of e^lse. */
    struct softmax softmax[QUERY_TILE] = {0};
    for (int64_t row = 0; row < out.rows; row++) {
        softmax[row] = (struct softmax){op->accumulate ? *pt_row(lse, row) : -INFINITY, 1};
        if (!op->accumulate)
            pt_clear(pt_row(out, row), out.cols);
    }
    for (int64_t across = 0; across < key_tiles(&op->block); across++) {
        tile = tile_at(&op->block, head, down, across);
        if (tile.keys > 0)
            attend_to_tile(op, &tile, softmax);
    }
    for (int64_t row = 0; row < out.rows; row++) {
        pt_scale(pt_row(out, row), pt_row(out, row), (float)(1 / softmax[row].sum), out.cols);
        *pt_row(lse, row) = (float)(softmax[row].largest + log(softmax[row].sum));
    }
}

/* The work of one head's forward pass: an exponential and two short dot products per score. */
static int64_t head_cost(const struct pt_attention_block *block)
{
    return (int64_t)block->queries.count * block->keys.count * (2 + block->head_size / 8);
}

void pt_cpu_attention(struct pt_device *device, const struct pt_attention *op)
{
    int64_t tiles = query_tiles(&op->block);
    pt_cpu_for(device, all_heads(&op->block) * tiles, head_cost(&op->block) / tiles, attend, op);
}

PT_VECTORISED static void delta_row(const void *operation, int64_t row)
{
    const struct pt_attention_delta *op = operation;
    const float *out = pt_row(op->out, row), *dout = pt_row(op->dout, row);
    int64_t size = op->out.cols / op->delta.cols;
    for (int64_t head = 0; head < op->delta.cols; head++)
        pt_row(op->delta, row)[head] = (float)pt_dot(out + head * size, dout + head * size, size);
}

void pt_cpu_attention_delta(struct pt_device *device, const struct pt_attention_delta *op)
{
    pt_cpu_for(device, op->out.rows, op->out.cols, delta_row, op);
}

enum gradients { OF_QUERIES = 1, OF_KEYS = 2 };

/*
 * With p = e^(score - lse) and ds = p * (dout v^T - delta):
 * dq += scale * ds k, dk += scale * ds^T q, and dv += p^T dout.
 */
PT_VECTORISED static void backward_tile(const struct pt_attention_backward *op, struct tile tile,
                                        int gradients)
{
    if (tile.keys <= 0)
        return;
    _Alignas(64) float room[2][QUERY_TILE * KEY_TILE];
    float scale = scale_of(&op->block);
    struct pt_tensor scores = pair_up(&tile, op->block.q, op->block.k, scale, room[0]);
    struct pt_tensor dscores = pair_up(&tile, op->dout, op->block.v, 1, room[1]);
    struct pt_tensor lses = at_queries(&tile, op->lse), deltas = at_queries(&tile, op->delta);
    for (int64_t row = 0; row < tile.queries; row++) {
        float *p = pt_row(scores, row), *ds = pt_row(dscores, row);
        float lse = *pt_row(lses, row), delta = *pt_row(deltas, row);
        int64_t visible = visible_keys(&tile, row);
#pragma omp simd
        for (int64_t i = 0; i < visible; i++) {
            p[i] = pt_exp(p[i] - lse);
            ds[i] = p[i] * (ds[i] - delta);
        }
        pt_clear(p + visible, tile.keys - visible);
        pt_clear(ds + visible, tile.keys - visible);
    }
    if (gradients & OF_QUERIES)
        add_to_queries(&tile, op->dq, dscores, op->block.k, scale);
    if (gradients & OF_KEYS) {
        add_to_keys(&tile, op->dk, dscores, op->block.q, scale);
        add_to_keys(&tile, op->dv, scores, op->dout, 1);
    }
}

/* Every tile that uses one tile of one key head. */
static void backward_column(const struct pt_attention_backward *op, int64_t key_head,
                            int64_t across, int gradients)
{
    int64_t group = group_of(&op->block);
    for (int64_t head = key_head * group; head < (key_head + 1) * group; head++)
        for (int64_t down = 0; down < query_tiles(&op->block); down++)
            backward_tile(op, tile_at(&op->block, head, down, across), gradients);
}

static void backward_key_head(const void *operation, int64_t key_head)
{
    const struct pt_attention_backward *op = operation;
    for (int64_t across = 0; across < key_tiles(&op->block); across++)
        backward_column(op, key_head, across, OF_QUERIES | OF_KEYS);
}

static void backward_keys(const void *operation, int64_t item)
{
    const struct pt_attention_backward *op = operation;
    backward_column(op, item / key_tiles(&op->block), item % key_tiles(&op->block), OF_KEYS);
}

static void backward_queries(const void *operation, int64_t item)
{
    const struct pt_attention_backward *op = operation;
    int64_t head = item / query_tiles(&op->block), down = item % query_tiles(&op->block);
    for (int64_t across = 0; across < key_tiles(&op->block); across++)
        backward_tile(op, tile_at(&op->block, head, down, across), OF_QUERIES);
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
 * A thread that has a whole key head visits each tile once. With too few key heads to go round,
 * two finer passes each recompute the scores. Both ways add in the same order.
 */
void pt_cpu_attention_backward(struct pt_device *device, const struct pt_attention_backward *op)
{
    const struct pt_attention_block *block = &op->block;
    int64_t heads = all_heads(block), key_heads = heads / group_of(block);
    int64_t cost = 2 * head_cost(block), group_cost = cost * group_of(block);
    if (!op->accumulate)
        clear_gradients(device, op);
    if (2 * key_heads > pt_cpu_team(device, heads * cost)) {
        pt_cpu_for(device, key_heads, group_cost, backward_key_head, op);
        return;
    }
    int64_t down = query_tiles(block), across = key_tiles(block);
    pt_cpu_for(device, heads * down, cost / down, backward_queries, op);
    pt_cpu_for(device, key_heads * across, group_cost / across, backward_keys, op);
}
