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

/*
 * An operation that makes an operand, in the fields of pt_quantize that say so. These run it. In a
 * narrow layer it is fused with quantising, and then its wide result may never be written.
 */
enum pt_input_use { PT_FOR_FORWARD, PT_FOR_WEIGHTS };
void pt_linear_make_input(const struct pt_pass *pass, const struct pt_linear *linear,
                          struct pt_quantize making, enum pt_input_use use);
void pt_linear_make_gradient(const struct pt_pass *pass, const struct pt_linear *linear,
                             struct pt_quantize making);

/* After the last chunk of an input was made: saves all of it, as a narrow layer would have. */
void pt_linear_keep_input(const struct pt_pass *pass, const struct pt_linear *linear,
                          struct pt_tensor x);

/* Whether backward must make an input again. `kept` is PT_KEPT_INPUT or PT_KEPT_INNER. */
bool pt_linear_lost_input(const struct pt_pass *pass, const struct pt_linear *linear, int kept);

/* One of the three passes for each expert of `stacked`. `grouped` has all but its weights and bias.
 */
void pt_grouped_linear(const struct pt_pass *pass, const struct pt_linear *stacked,
                       struct pt_grouped_matmul grouped);

/* Writes multiplier * x to `out`, which may be x. Returns that, or x if there is nothing to do. */
struct pt_tensor pt_multiply_by(const struct pt_pass *pass, double multiplier, struct pt_tensor out,
                                struct pt_tensor x);

#endif
