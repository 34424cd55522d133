#include "worker/parallel/ring_attention.h"

#include <math.h>

struct pt_places pt_context_places(int ranks, int rank, int length)
{
    int chunk = length / 2;
    return (struct pt_places){chunk, {rank * chunk, (2 * ranks - 2 - rank) * chunk}};
}

int pt_context_position(const struct pt_shard *shard, int index)
{
    struct pt_places places = pt_context_places(shard->job.degrees.cp, shard->at.cp, shard->length);
    return index + places.shift[index >= places.split];
}

/* The rank whose keys are here in a turn. */
static int source_in_turn(const struct pt_ring *ring, int turn)
{
    return (ring->group->index - turn + ring->group->size) % ring->group->size;
}

static struct pt_tensor part_of(const struct pt_ring *ring, struct pt_tensor buffer, int index)
{
    int64_t rows = ring->own.block.q.rows;
    return pt_rows(buffer, index * rows, rows);
}

/* Turns alternate between the first two parts of a buffer. */
static struct pt_tensor in_turn(const struct pt_ring *ring, struct pt_tensor buffer, int turn)
{
    return part_of(ring, buffer, turn % 2);
}

static struct pt_tensor keys_of(const struct pt_ring *ring, struct pt_tensor kv)
{
    return pt_cols(kv, 0, ring->own.block.k.cols);
}

static struct pt_tensor values_of(const struct pt_ring *ring, struct pt_tensor kv)
{
    return pt_cols(kv, ring->own.block.k.cols, ring->own.block.v.cols);
}

static struct pt_tensor sum_like(const struct pt_ring *ring, struct pt_tensor x)
{
    return pt_reshape(ring->sum, x.rows, x.cols);
}

/* Blocks are added up in fp32, so that a longer ring rounds no more often. */
static struct pt_ring_block block_in_turn(const struct pt_ring *ring, int turn,
                                          struct pt_row_range queries, struct pt_row_range keys,
                                          int offset)
{
    struct pt_attention_backward op = ring->own;
    struct pt_tensor kv = in_turn(ring, ring->kv, turn), dkv = in_turn(ring, ring->dkv, turn);
    op.block.k = keys_of(ring, kv);
    op.block.v = values_of(ring, kv);
    op.block.queries = queries;
    op.block.keys = keys;
    op.block.mask.offset = offset;
    op.block.key_places =
        pt_context_places(ring->group->size, source_in_turn(ring, turn), op.block.length);
    op.dq = sum_like(ring, op.block.q);
    op.dk = keys_of(ring, dkv);
    op.dv = values_of(ring, dkv);
    op.accumulate = true;
    /* Each query meets its sink once, in the block in which it meets itself. */
    if (offset > 0)
        op.block.sinks = op.dsinks = (struct pt_tensor){0};
    return (struct pt_ring_block){{op.block, sum_like(ring, op.out), op.lse, true}, op};
}

/* Under the plain causal mask only the order of the tokens matters, so one block covers a turn. */
static struct pt_ring_block causal_block(const struct pt_ring *ring, int turn)
{
    int length = ring->own.block.length, chunk = length / 2;
    struct pt_row_range both = {0, length}, early = {0, chunk}, late = {chunk, chunk};
    if (turn == 0)
        return block_in_turn(ring, turn, both, both, 0);
    /* A higher rank's two chunks lie between ours, and our two lie between a lower rank's. */
    return turn > ring->group->index ? block_in_turn(ring, turn, late, both, length)
                                     : block_in_turn(ring, turn, both, early, chunk);
}

int pt_ring_blocks(const struct pt_ring *ring, int turn,
                   struct pt_ring_block blocks[PT_RING_MOST_BLOCKS])
{
    const struct pt_attention_backward *own = &ring->own;
    struct pt_attention_mask mask = own->block.mask;
    int ranks = ring->group->size, rank = ring->group->index;
    if (ranks == 1) {
        blocks[0] = (struct pt_ring_block){{own->block, own->out, own->lse, false}, *own};
        return 1;
    }
    if (!mask.window && !mask.positions.data) {
        blocks[0] = causal_block(ring, turn);
        return 1;
    }

    int chunk = own->block.length / 2, source = source_in_turn(ring, turn), count = 0;
    const int queries[] = {rank, 2 * ranks - 1 - rank}, keys[] = {source, 2 * ranks - 1 - source};
    for (int q = 0; q < 2; q++) {
        for (int k = 0; k < 2; k++) {
            int offset = (queries[q] - keys[k]) * chunk, nearest = offset - (chunk - 1);
            if (offset >= 0 && (!mask.window || nearest < mask.window))
                blocks[count++] = block_in_turn(ring, turn, (struct pt_row_range){q * chunk, chunk},
                                                (struct pt_row_range){k * chunk, chunk}, offset);
        }
    }
    return count;
}

static void attend(const struct pt_ring *ring, int turn, bool backward)
{
    const struct pt_engine *engine = ring->group->engine;
    struct pt_ring_block blocks[PT_RING_MOST_BLOCKS];
    for (int i = 0, count = pt_ring_blocks(ring, turn, blocks); i < count; i++) {
        if (backward)
            engine->ops->attention_backward(engine->device, &blocks[i].backward);
        else
            engine->ops->attention(engine->device, &blocks[i].forward);
    }
}

/* Hands one block to the next rank, and takes another from the one before. */
static struct pt_event pass_on(const struct pt_ring *ring, struct pt_tensor leaving,
                               struct pt_tensor arriving)
{
    const struct pt_group *group = ring->group;
    struct pt_message messages[] = {
        {leaving, (group->index + 1) % group->size, true},
        {arriving, (group->index + group->size - 1) % group->size, false},
    };
    return pt_exchange(group, messages, 2);
}

static void load_own_kv(const struct pt_ring *ring)
{
    const struct pt_engine *engine = ring->group->engine;
    struct pt_tensor kv = in_turn(ring, ring->kv, 0);
    engine->ops->copy(engine->device, keys_of(ring, kv), ring->own.block.k);
    engine->ops->copy(engine->device, values_of(ring, kv), ring->own.block.v);
}

static struct pt_event prefetch_kv(const struct pt_ring *ring, int turn)
{
    if (turn == ring->group->size - 1)
        return (struct pt_event){0};
    return pass_on(ring, in_turn(ring, ring->kv, turn), in_turn(ring, ring->kv, turn + 1));
}

void pt_ring_forward(const struct pt_ring *ring)
{
    const struct pt_engine *engine = ring->group->engine;
    if (ring->group->size == 1) {
        attend(ring, 0, false);
        return;
    }

    struct pt_tensor sum = sum_like(ring, ring->own.out);
    engine->ops->fill(engine->device, sum, 0);
    engine->ops->fill(engine->device, ring->own.lse, -INFINITY);
    load_own_kv(ring);
    for (int turn = 0; turn < ring->group->size; turn++) {
        struct pt_event next_kv = prefetch_kv(ring, turn);
        attend(ring, turn, false);
        pt_wait(engine, next_kv);
    }
    engine->ops->copy(engine->device, ring->own.out, sum);
}

void pt_ring_backward(const struct pt_ring *ring)
{
    const struct pt_engine *engine = ring->group->engine;
    if (ring->group->size == 1) {
        attend(ring, 0, true);
        return;
    }

    /*
     * The gradient of a block follows it round the ring, and one more turn brings it home. Each
     * rank computes its own term apart, while the sum of the earlier ones is still on its way.
     */
    struct pt_tensor dq = sum_like(ring, ring->own.dq), earlier = part_of(ring, ring->dkv, 2);
    struct pt_event arrived = {0};
    engine->ops->fill(engine->device, dq, 0);
    load_own_kv(ring);
    for (int turn = 0; turn < ring->group->size; turn++) {
        struct pt_event next_kv = prefetch_kv(ring, turn);
        struct pt_tensor dkv = in_turn(ring, ring->dkv, turn);
        engine->ops->fill(engine->device, dkv, 0);
        attend(ring, turn, true);
        pt_wait(engine, arrived);
        if (turn > 0)
            engine->ops->add(engine->device, &(struct pt_add){.out = dkv, .a = dkv, .b = earlier});
        pt_wait(engine, next_kv);
        arrived = pass_on(ring, dkv, earlier);
    }
    engine->ops->copy(engine->device, ring->own.dq, dq);
    pt_wait(engine, arrived);
    engine->ops->copy(engine->device, ring->own.dk, keys_of(ring, earlier));
    engine->ops->copy(engine->device, ring->own.dv, values_of(ring, earlier));
}
