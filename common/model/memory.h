/*
 * The memory plan: every buffer that a rank uses in a step, with its shape and its place in one
 * arena. The worker allocates exactly this, so the plan is also the prediction.
 */
#ifndef PENTAD_COMMON_MODEL_MEMORY_H
#define PENTAD_COMMON_MODEL_MEMORY_H

#include "common/model/parameters.h"

/* PT_D_X is the gradient of PT_X. memory.c has the shapes. */
enum pt_buffer {
    /* Saved by a layer's forward pass, for each micro-batch in flight. */
    PT_INPUT,
    PT_ATTENTION_STATS,
    PT_ATTENTION_NORMED,
    PT_QKV,
    PT_ATTENDED,
    PT_LSE,
    PT_MIDDLE, /* the residual stream between attention and the MLP */
    PT_MLP_STATS,
    PT_MLP_NORMED,
    PT_UP,
    PT_ACTIVATED,
    PT_PROBABILITIES,
    PT_CHOICES,
    PT_GATES,
    PT_EXPERT_COUNTS,
    PT_SLOTS,
    PT_EXPERT_INPUT,
    PT_RETURNED, /* the experts' outputs, back with the tokens' rank */

    /* Saved once for each micro-batch in flight. */
    PT_STAGE_OUTPUT,
    PT_FINAL_STATS,
    PT_FINAL_NORMED,
    PT_LOGITS, /* replaced by their gradient */

    /* Left by a layer's input-gradient pass for its weight-gradient pass. */
    PT_D_EVEN, /* the gradient of the input of even layers */
    PT_D_ODD,
    PT_D_MIDDLE,
    PT_D_ALL_OUTPUT, /* "all": gathered from the tensor group */
    PT_D_ALL_MIDDLE,
    PT_D_QKV,
    PT_D_UP,
    PT_D_ROUTER,
    PT_D_EXPERT_OUTPUT,

    /* Scratch. */
    PT_ALL_TOKENS,
    PT_BRANCH, /* what joins the residual stream, or the gradient of what left it */
    PT_D_ATTENDED,
    PT_DELTA,
    PT_D_ACTIVATED,
    PT_RING_KV, /* this and the next: two halves, one in use and one arriving */
    PT_D_RING_KV,
    PT_RING_SUM,
    PT_ALL_COUNTS,
    PT_SORTED,
    PT_D_SORTED,
    PT_EXPERT_OUTPUT,
    PT_D_GATES,
    PT_LOGIT_STATS,
    PT_TOKEN_LOSSES,

    /* Filled once a run, or once a step. */
    PT_ROPE_TABLE,
    PT_POSITIONS, /* two rows: the positions, and their order */
    PT_BATCH,     /* PT_BATCH_ROWS for each micro-batch */
    PT_TOTALS,    /* one column for each pt_total */

    PT_BUFFER_COUNT,
};

enum { PT_BATCH_IDS, PT_BATCH_ORDER, PT_BATCH_TARGETS, PT_BATCH_ROWS };

/* Sums over a step and, at its end, over all ranks. */
enum pt_total { PT_TOTAL_LOSS, PT_TOTAL_BALANCE, PT_TOTAL_SQUARES, PT_TOTAL_COUNT };

struct pt_buffer_plan {
    enum pt_dtype type;
    int64_t rows, cols; /* one is 0 if this job has no use for the buffer */
    /* In bytes. The copy for a layer and micro-batch is at offset + the multiples of these. */
    int64_t offset, layer_step, micro_batch_step;
};

struct pt_memory_plan {
    struct pt_buffer_plan buffers[PT_BUFFER_COUNT];
    int in_flight;
    int64_t weights, gradients, optimizer, activations, total; /* bytes */
};

void pt_memory_plan(struct pt_memory_plan *plan, const struct pt_shard *shard,
                    const struct pt_parameters *parameters, int in_flight);

#endif
