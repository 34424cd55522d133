/* What modules are made of: norms, dropout, and the block, which is half of a layer. */
#ifndef PENTAD_WORKER_LAYERS_BLOCK_H
#define PENTAD_WORKER_LAYERS_BLOCK_H

#include "worker/layers/linear.h"

/* As pt_multiply_by(), for dropout or its backward pass on this rank's own tokens. */
struct pt_tensor pt_drop_out(const struct pt_pass *pass, double probability, struct pt_tensor out,
                             struct pt_tensor x);

/* PT_BLOCK_NORM, from the pass's input to PT_NORMED. It adds up the carry as it reads. */
void pt_pre_norm_forward(const struct pt_pass *pass);
/* From the gradient in PT_BRANCH, plus the optional `residual`, to dinput. */
void pt_pre_norm_backward(const struct pt_pass *pass, struct pt_tensor residual);

/*
 * A block is output = input + branch(input), with a norm on either side of the branch or on both.
 * These lead into the branch and out of it, for this rank's own tokens.
 */
struct pt_tensor pt_branch_enter(const struct pt_pass *pass);
/* Its input again, in backward. */
struct pt_tensor pt_branch_input(const struct pt_pass *pass);
/* Where to write its output, before pt_branch_leave() puts the block's in the carry. */
struct pt_tensor pt_branch_output(const struct pt_pass *pass);
void pt_branch_leave(const struct pt_pass *pass);
/* From doutput to pt_branch_gradient(), which is that of its output. */
void pt_branch_leave_backward(const struct pt_pass *pass);
struct pt_tensor pt_branch_gradient(const struct pt_pass *pass);
/* From the gradient of its input, in PT_BRANCH, to dinput. */
void pt_branch_enter_backward(const struct pt_pass *pass);

/*
 * A branch that tensor ranks divide: row(f(columns(x))), with column-parallel layers and then a
 * row-parallel one. The caller runs f, from `wide` to `inner`, between the halves of each pass.
 */
struct pt_block {
    const struct pt_linear *columns; /* their outputs lie side by side in `wide` */
    int column_count;
    const struct pt_linear *row;
    struct pt_tensor wide, dwide, inner, dinner;
};

void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block);
void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block);

/*
 * Each of backward's three collectives runs under a matmul that does not need it: the gather of
 * the columns' input under the input gradients, the reduction of dx under the row's weight
 * gradient, and the gather of the next block's dy under the columns'.
 */
void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block);
void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block);

/* The row's weight gradients, once dy has been gathered. */
void pt_block_row_weights(const struct pt_pass *pass, const struct pt_block *block);

/* What those two put off. It gathers again: to keep that would take tp times the memory. */
void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block);

#endif
