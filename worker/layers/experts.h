/*
 * The routed experts of a layer, from the router's choices to the sum of their weighted outputs.
 *
 * Each pass has a beginning, a middle and an end. Transfers are under way between them, so that is
 * where the caller puts work of its own.
 */
#ifndef PENTAD_WORKER_LAYERS_EXPERTS_H
#define PENTAD_WORKER_LAYERS_EXPERTS_H

#include "worker/layers/pass.h"

/* One pass through them. */
struct pt_experts {
    const struct pt_pass *pass;
    struct pt_tensor x; /* the input, of this rank's own tokens */
    struct pt_round round;
    struct pt_event arrivals[PT_EXPERT_CHUNKS];
    struct pt_event latest; /* of all its transfers */
};

/* After routing into PT_CHOICES and PT_GATES. */
struct pt_experts pt_experts_forward_begin(const struct pt_pass *pass, struct pt_tensor x);
/* Without `outputs` it computes only what backward needs, and has no end. */
int pt_experts_forward(struct pt_experts *experts, bool outputs, struct pt_error *error);
void pt_experts_forward_end(struct pt_experts *experts, struct pt_tensor y, bool accumulate);

struct pt_experts pt_experts_backward_begin(const struct pt_pass *pass, struct pt_tensor dy);
/* It needs x only if the pass has weight gradients, or the routes have several rounds. */
void pt_experts_backward(struct pt_experts *experts, struct pt_tensor x, struct pt_tensor dy);
/* Also leaves the gradient of the gates' logarithms in PT_D_GATES. */
void pt_experts_backward_end(struct pt_experts *experts, struct pt_tensor dx, bool accumulate);

/* The weights' gradients that backward has left, in the same pass or a later one. */
void pt_experts_backward_weights(const struct pt_pass *pass, struct pt_tensor x);

#endif
