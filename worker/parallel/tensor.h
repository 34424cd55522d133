/*
 * Tensor parallelism with sequence parallelism (Korthikanti et al., 2022).
 *
 * In the residual stream each tensor rank has its own tokens. A column-parallel layer gathers all
 * tokens and computes this rank's share of the outputs. A row-parallel layer takes that share as
 * its input, and its partial sums are reduce-scattered back to the tokens' owners.
 */
#ifndef PENTAD_WORKER_PARALLEL_TENSOR_H
#define PENTAD_WORKER_PARALLEL_TENSOR_H

#include "worker/model/pass.h"

/* All tokens' rows, in the buffer `into`; or `own` itself if there is one tensor rank. */
struct pt_tensor pt_gather_tokens(const struct pt_pass *pass, enum pt_buffer into,
                                  struct pt_tensor own);

/* Where to write the partial sums for all tokens, from which pt_reduce_tokens() makes `own`. */
struct pt_tensor pt_partial_sums(const struct pt_pass *pass, struct pt_tensor own);
void pt_reduce_tokens(const struct pt_pass *pass, struct pt_tensor own);

/* The outputs of `count` layers with the same input lie side by side in y. */
struct pt_column_parallel {
    const struct pt_linear *linears;
    int count;
    struct pt_tensor x; /* own tokens */
    struct pt_tensor y, dy;
};

void pt_column_forward(const struct pt_pass *pass, const struct pt_column_parallel *layer);
/* Leaves the gradient of x in PT_BRANCH. */
void pt_column_backward_input(const struct pt_pass *pass, const struct pt_column_parallel *layer);
void pt_column_backward_weights(const struct pt_pass *pass, const struct pt_column_parallel *layer);

/* y = residual + the layer's output. */
struct pt_row_parallel {
    const struct pt_linear *linear;
    struct pt_tensor x, dx;
    struct pt_tensor residual, y, dy; /* own tokens */
    enum pt_buffer all_dy;            /* keeps the gathered dy for the weight-gradient pass */
};

void pt_row_forward(const struct pt_pass *pass, const struct pt_row_parallel *layer);
void pt_row_backward_input(const struct pt_pass *pass, const struct pt_row_parallel *layer);
void pt_row_backward_weights(const struct pt_pass *pass, const struct pt_row_parallel *layer);

#endif
