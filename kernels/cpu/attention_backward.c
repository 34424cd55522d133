/*
 * Attention's backward pass. With p = e^(score - lse) and ds = p * (dout v^T - delta):
 * dq += scale * ds k, dk += scale * ds^T q, and dv += p^T dout. A sink's value is 0, so its ds is
 * -p * delta.
 */
#include "kernels/cpu/attention.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/threads.h"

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

PT_LOOP(delta_row, query)
{
    const struct pt_attention_backward *op = operation;
    int64_t row = row_of(&op->block, query);
    const float *out = pt_row(op->out, row), *dout = pt_row(op->dout, row);
    int64_t size = op->out.cols / op->delta.cols;
    for (int64_t head = 0; head < op->delta.cols; head++)
        pt_row(op->delta, row)[head] = (float)pt_dot(out + head * size, dout + head * size, size);
}

PT_LOOP(add_to_dsink, head)
{
    const struct pt_attention_backward *op = operation;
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

/* A tile of queries, as the products need it. A name that ends in _t is of a transpose. */
struct queries {
    struct pt_tensor q, q_t; /* scaled */
    struct pt_tensor dout, dout_t, dq_t;
    _Alignas(64) float lse[QUERY_TILE], delta[QUERY_TILE];
    float rows[2][QUERY_TILE * MAX_HEAD_SIZE], columns[3][MAX_HEAD_SIZE * QUERY_STRIDE];
};

PT_INLINE void load_queries(const struct pt_attention_backward *op, const struct tile *tile,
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
}

PT_INLINE void visit_keys(const struct pass *pass, const struct tile *tile,
                          const struct queries *queries)
{
    const struct pt_attention_backward *op = pass->op;
    _Alignas(64) float room[2][KEY_TILE * QUERY_STRIDE], keys[KEY_TILE * MAX_HEAD_SIZE];
    struct pt_tensor ds = by_query(tile, tile->keys, room[0]);
    pt_cpu_small_product(
        pass->isa, &(struct pt_matmul){.out = ds, at_keys(tile, op->block.v), queries->dout_t});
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
        pt_cpu_small_product(pass->isa, &(struct pt_matmul){at_keys(tile, op->dv), p, queries->dout,
                                                            .accumulate = true});
        pt_cpu_small_product(pass->isa, &(struct pt_matmul){at_keys(tile, op->dk), ds, queries->q,
                                                            .accumulate = true});
    }
    if (pass->of_queries)
        pt_cpu_small_product(
            pass->isa,
            &(struct pt_matmul){queries->dq_t, k, ds, .transpose_a = true, .accumulate = true});
}

PT_INLINE void visit_queries(const struct pass *pass, struct tile tile, int64_t first_across)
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
PT_LOOP(visit, item)
{
    const struct pass *pass = operation;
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
 * A thread that has a whole key head does five products for each tile. If that would leave threads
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
