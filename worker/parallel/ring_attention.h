/*
 * Context parallelism: ring attention (Liu et al., 2023).
 *
 * A sequence is cut into 2 * cp chunks, and rank c holds chunk c and its mirror, 2 * cp - 1 - c.
 * Keys and values travel round the ring. Under the causal mask, exactly half of each visiting
 * block is visible to a rank's queries, so all ranks do the same work in every turn.
 */
#ifndef PENTAD_WORKER_PARALLEL_RING_ATTENTION_H
#define PENTAD_WORKER_PARALLEL_RING_ATTENTION_H

#include "model/shard.h"
#include "worker/parallel/group.h"

/* Where the `length` tokens of a rank's two chunks stand in the whole sequence. */
struct pt_places pt_context_places(int ranks, int rank, int length);
/* Where in the whole sequence this rank's token number `index` stands. */
int pt_context_position(const struct pt_shard *shard, int index);

/* One rank's part of the attention over whole sequences. */
struct pt_ring {
    const struct pt_group *group;
    /*
     * As if this rank's tokens were all that there is, but with their true positions in the mask.
     * The forward pass writes `out` and `lse`, and needs none of the gradients.
     */
    struct pt_attention_backward own;
    /* The rest is dense scratch, and only for a group of several. kv is k.cols + v.cols. */
    struct pt_tensor kv;  /* [2 * rows, kv]: one block in use and one arriving */
    struct pt_tensor dkv; /* [3 * rows, kv], fp32: one in use, one leaving and one arriving */
    struct pt_tensor sum; /* fp32, with room for the larger of out and dq */
};

void pt_ring_forward(const struct pt_ring *ring);
void pt_ring_backward(const struct pt_ring *ring);

/* The calls of both passes for one block. */
struct pt_ring_block {
    struct pt_attention forward;
    struct pt_attention_backward backward;
};

enum { PT_RING_MOST_BLOCKS = 3 };

/* Lists the blocks of one turn, 0 to group->size - 1, less those that the mask hides. */
int pt_ring_blocks(const struct pt_ring *ring, int turn,
                   struct pt_ring_block blocks[PT_RING_MOST_BLOCKS]);

#endif
