/* Attention: GQA, multi-head latent (MLA), and linear. Tensor ranks divide the heads. */
#ifndef PENTAD_MODEL_MODULES_ATTENTION_H
#define PENTAD_MODEL_MODULES_ATTENTION_H

#include "model/modules/module.h"

extern const struct pt_module pt_gqa_module, pt_mla_module, pt_delta_net_module;

/* How many keys a query sees on average, under the causal mask and the window. */
double pt_mean_keys(const struct pt_attention_spec *attention, int seq);

/* What tensor ranks gather under MLA. Without a query_rank, that includes the block's input. */
int64_t pt_latent_width(const struct pt_model *model, const struct pt_latent_spec *latent);

enum {
    PT_QUERY = PT_BLOCK_PARAMETERS,
    PT_KEY,
    PT_VALUE,
    PT_QUERY_NORM,
    PT_KEY_NORM,
    PT_SINKS,
    PT_PROJECTION,
};

/* MLA has these in the place of the first six. The first two each come for q, and then for kv. */
enum {
    PT_COMPRESSION = PT_QUERY,
    PT_LATENT_NORMS = PT_COMPRESSION + 2,
    PT_QUERY_UP = PT_LATENT_NORMS + 2,
    PT_KV_UP
};

/* PT_D_X is the gradient of PT_X. */
enum {
    PT_QKV = PT_BLOCK_BUFFERS,
    PT_D_QKV,
    PT_RAW_QK,     /* before their norms */
    PT_QK_SQUARES, /* for norms over all heads: each token's mean square of q, and of k */
    PT_QK_SLOPES,  /* see pt_sliced_norm_backward */
    PT_ATTENDED,
    PT_D_ATTENDED,
    PT_LSE,
    PT_DELTA,
    PT_ATTENTION_WORKSPACE, /* a library's */
    PT_RING_KV,             /* these three as in pt_ring */
    PT_D_RING_KV,
    PT_RING_SUM,
    PT_ROPE_TABLE,
    PT_REORDERED, /* a chunk of PT_QKV or PT_ATTENDED, as tensor ranks gather it */
    /* MLA's. */
    PT_COMPRESSED, /* this rank's own tokens' latents, before their norms */
    PT_D_COMPRESSED,
    PT_LATENT_STATS,
    PT_LATENTS,
    PT_D_LATENTS,
    PT_EXPANDED, /* what PT_KV_UP makes */
    PT_D_EXPANDED,
    PT_HEAD_ROWS, /* 0, 1, 2 and so on, for each head of each token */
};
_Static_assert((int)PT_HEAD_ROWS < PT_MODULE_BUFFERS, "a module has room for them all");

#endif
