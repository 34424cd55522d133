/* What modules are made of: norms, dropout, and the block, which is half of a layer. */
#ifndef PENTAD_WORKER_LAYERS_BLOCK_H
#define PENTAD_WORKER_LAYERS_BLOCK_H

#include "worker/layers/linear.h"
#include "worker/layers/overlap.h"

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
/* The same for a step, and fused with what the linear layer that follows does to its input. */
void pt_branch_enter_linear(const struct pt_pass *pass, const struct pt_linear *linear,
                            enum pt_input_use use);
/* Where those leave its input. */
struct pt_tensor pt_branch_entered(const struct pt_pass *pass);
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

#endif
