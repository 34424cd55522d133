/*
 * The parts of the model. A layer's backward pass finds the gradient of its input, and adds to
 * those of its weights. Only the first holds up the previous layer, so a pass that is `deferring`
 * leaves the second to the _weights function.
 */
#ifndef PENTAD_WORKER_LAYERS_UNITS_H
#define PENTAD_WORKER_LAYERS_UNITS_H

#include "worker/layers/pass.h"
#include "worker/parallel/ring_attention.h"

/* From tokens to the output. It has no input gradient. */
void pt_embedding_forward(const struct pt_pass *pass);
void pt_embedding_backward_weights(const struct pt_pass *pass);

/* The halves of a layer leave their output in the carry. From the input to PT_MIDDLE: */
void pt_attention_forward(const struct pt_pass *pass);
void pt_attention_backward(const struct pt_pass *pass);
void pt_attention_backward_weights(const struct pt_pass *pass);
/* What lies between its two matmuls. This only describes it, and reads no tensor's contents. */
struct pt_ring pt_attention_ring(const struct pt_pass *pass);

/* From PT_MIDDLE to the output, in a dense model. */
void pt_mlp_forward(const struct pt_pass *pass);
void pt_mlp_backward(const struct pt_pass *pass);
void pt_mlp_backward_weights(const struct pt_pass *pass);

/* The same in a mixture of experts. */
int pt_moe_forward(const struct pt_pass *pass, struct pt_error *error);
void pt_moe_backward(const struct pt_pass *pass);
void pt_moe_backward_weights(const struct pt_pass *pass);

/* From the input to the loss and all the way back, so that nothing is saved or deferred. */
void pt_head_train(const struct pt_pass *pass);
/* Only as far as the loss. */
void pt_head_evaluate(const struct pt_pass *pass);

/* Between PT_UP and PT_ACTIVATED, for their first `rows` rows. */
void pt_activation_forward(const struct pt_pass *pass, int64_t rows);
void pt_activation_backward(const struct pt_pass *pass, int64_t rows);

#endif
