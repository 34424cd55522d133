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
    PT_ALL_COUNTS, /* of the whole expert group */
    PT_SLOTS,
    PT_SORTED, /* each token's top_k copies, by expert */
    PT_D_SORTED,
    PT_RETURNED, /* the experts' outputs, back with the tokens' rank */
    PT_EXPERT_INPUT,
    PT_EXPERT_OUTPUT,
    PT_D_EXPERT_OUTPUT,
    PT_TRANSIT,       /* a round's rows by sender, as they travel */
    PT_TRANSIT_SLOTS, /* where each of those is among the experts' rows */
    PT_SHARED_UP,     /* these four are to the shared experts as the first four are to the others */
    PT_D_SHARED_UP,
    PT_SHARED_ACTIVATED,
    PT_D_SHARED_ACTIVATED,
};
_Static_assert((int)PT_D_SHARED_ACTIVATED < PT_MODULE_BUFFERS, "a module has room for them all");

#endif
