/* Attention's forward pass. */
#include "kernels/cpu/attention.h"

#include "kernels/cpu/operations.h"
#include "kernels/cpu/threads.h"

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
PT_INLINE struct softmax resume(const struct pt_attention *op, const struct tile *tile, float *room)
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
PT_INLINE void add_sink(struct softmax *softmax, const struct tile *tile, float *room)
{
    for (int64_t query = 0; query < tile->queries; query++)
        room[query] = pt_row(tile->block->sinks, 0)[tile->head];
    weigh(softmax, by_query(tile, 1, room));
}

PT_INLINE void finish(const struct pt_attention *op, const struct tile *tile,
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

PT_LOOP(attend, item)
{
    const struct forward *forward = operation;
    const struct pt_attention_block *block = &forward->op->block;
    struct {
        _Alignas(64) float scores[KEY_TILE * QUERY_STRIDE];
        float keys[KEY_TILE * MAX_HEAD_SIZE];
        float q[MAX_HEAD_SIZE * QUERY_STRIDE], out[MAX_HEAD_SIZE * QUERY_STRIDE];
    } room;
    struct tile tile = tile_at(block, item / query_tiles(block), item % query_tiles(block));
    struct pt_tensor q = transposed(&tile, block->q, block->scale, room.q);
    struct softmax softmax = resume(forward->op, &tile, room.out);
    if (block->sinks.data)
        add_sink(&softmax, &tile, room.scores);
    for (int64_t across = first_visible(&tile); move_to_keys(&tile, across); across++) {
        struct pt_tensor k = packed(at_keys(&tile, block->k), 1, room.keys);
        struct pt_tensor weights = scores_of(forward->isa, &tile, k, q, room.scores);
        weigh(&softmax, weights);
        struct pt_tensor v = packed(at_keys(&tile, block->v), 1, room.keys);
        pt_cpu_small_product(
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
