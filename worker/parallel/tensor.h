/*
 * Tensor parallelism with sequence parallelism (Korthikanti et al., 2022).
 *
 * In the residual stream each tensor rank has its own tokens. A column-parallel layer gathers all
 * tokens and computes this rank's share of the outputs. A row-parallel layer takes that share as
 * its input, and its partial sums are reduce-scattered back to the tokens' owners.
 */
#ifndef PENTAD_WORKER_PARALLEL_TENSOR_H
#define PENTAD_WORKER_PARALLEL_TENSOR_H

#include "worker/layers/linear.h"

/* All tokens' rows, in PT_ALL_TOKENS; or `own` itself if there is one tensor rank. */
struct pt_tensor pt_gather_tokens(const struct pt_pass *pass, struct pt_tensor own);

/* Where to write the partial sums for all tokens, from which pt_reduce_tokens() makes `own`. */
struct pt_tensor pt_partial_sums(const struct pt_pass *pass, struct pt_tensor own);
void pt_reduce_tokens(const struct pt_pass *pass, struct pt_tensor own);

/* Starts to gather the dy of the block that runs next. */
void pt_prefetch_gradient(const struct pt_pass *pass, struct pt_tensor dy);

/*
 * Half a layer: y = x + row(f(columns(norm(x)))). The caller runs f, from `wide` to `inner`,
 * between the two halves of each pass.
 */
struct pt_block {
    struct pt_norm_site norm;
    const struct pt_linear *columns; /* their outputs lie side by side in `wide` */
    int column_count;
    const struct pt_linear *row;
    struct pt_tensor x, dx, dy; /* own tokens */
    struct pt_tensor wide, dwide, inner, dinner;
    bool follows_block; /* dx is the dy of another block, whose backward pass comes next */
};

void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block);
/* Leaves y in the carry. */
void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block);

/*
 * Each of backward's three collectives runs under a product that does not need it: the gather of
 * the columns' input under the input gradients, the reduction of dx under the row's weight
 * gradient, and the gather of the next block's dy under the columns'.
 */
void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block);
void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block);

/* What a deferring pass left out. It gathers again: to keep that would take tp times the memory. */
void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block);

#endif
