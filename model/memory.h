/*
 * The memory plan: every buffer that a rank uses in a step, with its shape and its place in one
 * arena. The worker allocates exactly this, so the plan is also the prediction.
 */
#ifndef PENTAD_MODEL_MEMORY_H
#define PENTAD_MODEL_MEMORY_H

#include "model/parameters.h"

/* PT_D_X is the gradient of PT_X. memory.c has the shapes. */
enum pt_buffer {
    /* Saved by a layer's forward pass, unless they are recomputed. */
    PT_OUTPUT, /* of each layer of a chunk but the last */
    PT_ATTENTION_STATS,
    PT_ATTENTION_NORMED,
    PT_QKV,
    PT_RAW_QK, /* before the heads' norms */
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

    /* Left by a layer's input-gradient pass for its weight-gradient pass. */
    PT_D_OUTPUT,
    PT_D_MIDDLE,
    PT_D_QKV,
    PT_D_UP,
    PT_D_ROUTER,
    PT_D_EXPERT_OUTPUT,

    PT_BOUNDARY, /* the residual stream or its gradient between chunks: see pt_boundary */

    /* Scratch. */
    PT_ALL_TOKENS, /* "all": gathered from the tensor group */
    PT_ALL_GRADIENTS,
    PT_PARTIAL_SUMS,
    PT_BRANCH, /* what joins the residual stream, or the gradient of what left it */
    PT_D_ATTENDED,
    PT_DELTA,
    PT_ATTENTION_WORKSPACE, /* a library's */
    PT_D_ACTIVATED,
    PT_RING_KV,   /* two blocks: one in use and one arriving */
    PT_D_RING_KV, /* three: one in use, one leaving and one arriving */
    PT_RING_SUM,
    PT_ALL_COUNTS,
    PT_SORTED,
    PT_D_SORTED,
    PT_EXPERT_OUTPUT,
    PT_TRANSIT,       /* a round's rows by sender, as they travel */
    PT_TRANSIT_SLOTS, /* where each of those is among the experts' rows */
    PT_D_GATES,
    PT_FINAL_STATS,
    PT_FINAL_NORMED,
    PT_LOGITS, /* of shard.head_rows tokens; replaced by their gradient */
    PT_LOGIT_STATS,
    PT_TOKEN_LOSSES,

    /* Filled once a run, or once a step. */
    PT_ROPE_TABLE,
    PT_POSITIONS, /* two rows, unless the batch has them: the positions, and their order */
    PT_BATCH,     /* pt_batch_rows() for each micro-batch */
    PT_TOTALS,    /* one column for each pt_total */

    PT_BUFFER_COUNT,
};

enum {
    PT_BATCH_IDS,
    PT_BATCH_ORDER,
    PT_BATCH_TARGETS,
    PT_BATCH_ROWS, /* that every job has */
    /* With a document mask: each token's position in its document, on every stage. */
    PT_BATCH_POSITIONS = PT_BATCH_ROWS,
    /* With learned positions too: this rank's own tokens, from 0, sorted by their positions. */
    PT_BATCH_POSITION_ORDER,
};

static inline int pt_batch_rows(const struct pt_workload *job)
{
    return PT_BATCH_ROWS + (job->document_mask ? 1 + job->model.learned_positions : 0);
}

/* Sums over a step and, at its end, over all ranks. */
enum pt_total {
    PT_TOTAL_LOSS,
    PT_TOTAL_BALANCE,
    PT_TOTAL_SQUARES,
    PT_TOTAL_SAVE_VOTES,
    PT_TOTAL_STOP_VOTES,
    PT_TOTAL_DATA_FAULTS, /* ranks that could not read their batch */
    PT_TOTAL_COUNT
};

struct pt_buffer_plan {
    enum pt_dtype type;
    int64_t rows, cols; /* one is 0 if this job has no use for the buffer */
    /* In bytes. One copy is at offset + the multiples of these, each 0 if all share one. */
    int64_t offset, layer_step, copy_step;
};

struct pt_memory_plan {
    struct pt_buffer_plan buffers[PT_BUFFER_COUNT];
    int64_t weights, gradients, optimizer, activations, total; /* bytes */
};

/* Of the schedule, it reads only how many copies there are. */
void pt_memory_plan(struct pt_memory_plan *plan, const struct pt_shard *shard,
                    const struct pt_parameters *parameters, const struct pt_schedule *schedule);

/* The buffer's place in the arena during an action, for one of its chunk's layers. */
static inline int64_t pt_buffer_offset(const struct pt_memory_plan *plan, enum pt_buffer buffer,
                                       const struct pt_action *action, int layer)
{
    const struct pt_buffer_plan *planned = &plan->buffers[buffer];
    int copy = buffer < PT_D_OUTPUT ? action->saved : action->kept;
    return planned->offset + layer * planned->layer_step + copy * planned->copy_step;
}

#endif
