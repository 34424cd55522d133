/* The small layers that every unit is made of, on one rank: y = x weight^T + bias, and norms. */
#ifndef PENTAD_WORKER_LAYERS_LINEAR_H
#define PENTAD_WORKER_LAYERS_LINEAR_H

#include "worker/layers/pass.h"

void pt_linear_forward(const struct pt_pass *pass, const struct pt_linear *linear,
                       struct pt_tensor y, struct pt_tensor x);
/* Overwrites dx, or with `accumulate` adds to it. */
void pt_linear_backward_input(const struct pt_pass *pass, const struct pt_linear *linear,
                              struct pt_tensor dx, struct pt_tensor dy, bool accumulate);
void pt_linear_backward_weights(const struct pt_pass *pass, const struct pt_linear *linear,
                                struct pt_tensor dy, struct pt_tensor x);

/* A norm in the residual stream: the slot of its weights, and the buffers that it fills. */
struct pt_norm_site {
    enum pt_slot slot;
    enum pt_buffer normed, stats;
};

/* If the carry holds the residual stream, x receives it. */
void pt_norm_forward(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor x);
/* Refills the site's output, if selective recomputation did not save it. */
void pt_norm_restore(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor x);
/*
 * From the gradient in PT_BRANCH, plus the optional `residual`. The norm's own weight gradients
 * come from the same sweep over the rows, so there is no second pass.
 */
void pt_norm_backward(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor dx,
                      struct pt_tensor x, struct pt_tensor residual);

#endif
