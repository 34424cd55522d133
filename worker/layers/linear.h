/*
 * Linear layers on one rank, alone and as a stack of experts, with their LoRA adapters.
 *
 * An adapter adds (alpha / rank) * x A^T B^T. That is linear, so it follows its layer's split with
 * no collective of its own: where tensor ranks divide the outputs they divide B, and where they
 * divide the inputs, A. Its inner activations are so narrow that backward computes them again.
 */
#ifndef PENTAD_WORKER_LAYERS_LINEAR_H
#define PENTAD_WORKER_LAYERS_LINEAR_H

#include "worker/layers/pass.h"

/* y = x weight^T + bias. These two overwrite their result, or with `accumulate` add to it. */
void pt_linear_forward(const struct pt_pass *pass, const struct pt_linear *linear,
                       struct pt_tensor y, struct pt_tensor x, bool accumulate);
void pt_linear_backward_input(const struct pt_pass *pass, const struct pt_linear *linear,
                              struct pt_tensor dx, struct pt_tensor dy, bool accumulate);
/* Of whatever is trained. */
void pt_linear_backward_weights(const struct pt_pass *pass, const struct pt_linear *linear,
                                struct pt_tensor dy, struct pt_tensor x);

/* One of those passes for each expert of `stacked`. `grouped` has all but its weights and bias. */
void pt_grouped_linear(const struct pt_pass *pass, const struct pt_linear *stacked,
                       struct pt_grouped_matmul grouped);

/* Writes multiplier * x to `out`, which may be x. Returns that, or x if there is nothing to do. */
struct pt_tensor pt_multiply_by(const struct pt_pass *pass, double multiplier, struct pt_tensor out,
                                struct pt_tensor x);

#endif
