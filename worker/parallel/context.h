/*
 * Context parallelism: ring attention (Liu et al., 2023).
 *
 * A sequence is cut into 2 * cp chunks, and rank c holds chunk c and its mirror, 2 * cp - 1 - c.
 * Keys and values travel round the ring. Under the causal mask, exactly half of each visiting
 * block is visible to a rank's queries, so all ranks do the same work in every turn.
 */
#ifndef PENTAD_WORKER_PARALLEL_CONTEXT_H
#define PENTAD_WORKER_PARALLEL_CONTEXT_H

#include "worker/model/pass.h"

/* Where in the whole sequence this rank's token number `index` stands. */
int pt_context_position(const struct pt_shard *shard, int index);

/* Causal attention over whole sequences: from PT_QKV to PT_ATTENDED and PT_LSE. */
void pt_context_attention_forward(const struct pt_pass *pass);
/* From PT_D_ATTENDED to PT_D_QKV. */
void pt_context_attention_backward(const struct pt_pass *pass);

#endif
