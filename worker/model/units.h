/*
 * The parts of the model. Each has a forward pass and, for backward, a pass that finds the
 * gradient of its input and a later one that adds to the gradients of its weights. Only the first
 * of those holds up the previous layer.
 */
#ifndef PENTAD_WORKER_MODEL_UNITS_H
#define PENTAD_WORKER_MODEL_UNITS_H

#include "worker/model/pass.h"

/* From tokens to the output. It has no input gradient. */
void pt_embedding_forward(const struct pt_pass *pass);
void pt_embedding_backward_weights(const struct pt_pass *pass);

/* From the input to PT_MIDDLE. */
void pt_attention_forward(const struct pt_pass *pass);
void pt_attention_backward_input(const struct pt_pass *pass);
void pt_attention_backward_weights(const struct pt_pass *pass);

/* From PT_MIDDLE to the output, in a dense model. */
void pt_mlp_forward(const struct pt_pass *pass);
void pt_mlp_backward_input(const struct pt_pass *pass);
void pt_mlp_backward_weights(const struct pt_pass *pass);

/* The same in a mixture of experts. */
int pt_moe_forward(const struct pt_pass *pass, struct pt_error *error);
void pt_moe_backward_input(const struct pt_pass *pass);
void pt_moe_backward_weights(const struct pt_pass *pass);

/* From the input to the loss. */
void pt_head_forward(const struct pt_pass *pass);
void pt_head_backward_input(const struct pt_pass *pass);
void pt_head_backward_weights(const struct pt_pass *pass);

/* Between PT_UP and PT_ACTIVATED, for their first `rows` rows. */
void pt_activation_forward(const struct pt_pass *pass, int64_t rows);
void pt_activation_backward(const struct pt_pass *pass, int64_t rows);

#endif
