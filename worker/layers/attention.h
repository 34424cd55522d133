/* What GQA and MLA share: the rotation, and the attention between their projections. */
#ifndef PENTAD_WORKER_LAYERS_ATTENTION_H
#define PENTAD_WORKER_LAYERS_ATTENTION_H

#include "model/modules/attention.h"
#include "worker/layers/parallel_linear.h"
#include "worker/parallel/ring_attention.h"

/* Fills PT_ROPE_TABLE, if the layer has one. */
int pt_rope_prepare(const struct pt_pass *pass, struct pt_error *error);

/* Turns the table's width of elements in each of x's heads, from element `first` on. */
void pt_rope_rotate(const struct pt_pass *pass, struct pt_tensor x, int head_dim, int first,
                    bool backward);

struct pt_qkv {
    struct pt_tensor q, k, v;
};

/* From those to PT_ATTENDED, and from PT_D_ATTENDED back to their gradients. */
struct pt_ring pt_attention_ring(const struct pt_pass *pass, struct pt_qkv values,
                                 struct pt_qkv gradients);

#endif
