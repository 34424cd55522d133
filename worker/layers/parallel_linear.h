/* The column-parallel and row-parallel layers of a pt_block, with their collectives. */
#ifndef PENTAD_WORKER_LAYERS_PARALLEL_LINEAR_H
#define PENTAD_WORKER_LAYERS_PARALLEL_LINEAR_H

#include "worker/layers/block.h"

/* Both queue their steps. So f queues its own, or else calls pt_finish_steps() first. */
void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block);
void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block);

/* How many chunks f's steps have in backward: one, if it needs the tokens in order. */
int pt_block_backward_chunks(const struct pt_pass *pass, const struct pt_block *block);

/*
 * Each of backward's three collectives runs under matmuls that do not need it: the gather of the
 * columns' input under the input gradients, and the reduction of dx and the gather of the next
 * block's dy under weight gradients. Attention has too few of those, so an MLP hides its own
 * collectives in chunks, and leaves its row's weight gradient to attention.
 */
void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block);
void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block);

/* The row's weight gradients, once dy has been gathered, and any that were left to this block. */
void pt_block_row_weights(const struct pt_pass *pass, const struct pt_block *block);

/* What those two put off. It gathers again: to keep that would take tp times the memory. */
void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block);

#endif
