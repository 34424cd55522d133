/* The second half of a layer: a dense MLP, or a mixture of experts (MoE). */
#ifndef PENTAD_MODEL_MODULES_MLP_H
#define PENTAD_MODEL_MODULES_MLP_H

#include "model/modules/module.h"

extern const struct pt_module pt_mlp_module, pt_moe_module;

/* With experts, the first three hold one expert under the next. */
enum {
    PT_GATE_UP = PT_BLOCK_PARAMETERS,
    PT_DOWN = PT_GATE_UP + 2,
    PT_ROUTER,
    PT_BALANCING_BIAS,
    PT_SHARED_GATE_UP,
    PT_SHARED_DOWN = PT_SHARED_GATE_UP + 2,
    PT_SHARED_SCORE
};

/* PT_D_X is the gradient of PT_X. A dense MLP has the first four. */
enum {
    PT_UP = PT_BLOCK_BUFFERS,
    PT_D_UP,
    PT_ACTIVATED,
    PT_D_ACTIVATED,
    PT_PROBABILITIES,
    PT_D_ROUTER,
    PT_CHOICES,
    PT_GATES,
    PT_D_GATES,
    PT_EXPERT_COUNTS,
    PT_SLOTS, /* of the tokens' copies, which are the rows of the first four and the next three */
    PT_EXPERT_INPUT,
    PT_EXPERT_OUTPUT,
    PT_D_EXPERT_OUTPUT,
    PT_EXPERT_STARTS,
    /* With ep > 1, a rank packs its tokens, in a row for each rank that has an expert of theirs. */
    PT_PACKED_SLOTS,
    PT_PACKED_STARTS,
    PT_SIZES, /* of the whole expert group */
    PT_PACKED,
    PT_D_PACKED,
    PT_PACKED_ROUTES, /* choices and gates */
    PT_D_PACKED_GATES,
    /* And those rows arrive. */
    PT_ARRIVED,
    PT_ARRIVED_ROUTES,
    PT_D_ARRIVED_GATES,
    PT_RESULTS,   /* to be returned; in backward, the gradients that arrive first */
    PT_SHARED_UP, /* these four are to the shared experts as the first four are to the others */
    PT_D_SHARED_UP,
    PT_SHARED_ACTIVATED,
    PT_D_SHARED_ACTIVATED,
};
_Static_assert((int)PT_D_SHARED_ACTIVATED < PT_MODULE_BUFFERS, "a module has room for them all");

/* A rank takes the expert group's tokens in so many chunks, so that they can travel meanwhile. */
enum { PT_EXPERT_CHUNKS = 4 };

static inline int pt_expert_chunks(const struct pt_shard *shard)
{
    return shard->job.degrees.ep < PT_EXPERT_CHUNKS ? shard->job.degrees.ep : PT_EXPERT_CHUNKS;
}

#endif
