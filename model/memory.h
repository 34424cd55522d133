/*
 * The memory plan: every buffer that a rank uses in a step, with its shape and its place in one
 * arena. The worker allocates exactly this, so the plan is also the prediction.
 */
#ifndef PENTAD_MODEL_MEMORY_H
#define PENTAD_MODEL_MEMORY_H

#include "model/narrow.h"

/* The buffers that belong to no module. PT_D_X is the gradient of PT_X. */
enum pt_shared_buffer {
    /* The residual stream. */
    PT_OUTPUT, /* of each layer of a chunk but the last */
    PT_D_OUTPUT,
    PT_MIDDLE, /* between a layer's two blocks */
    PT_D_MIDDLE,
    PT_BOUNDARY, /* it or its gradient between chunks: see pt_boundary */
    PT_BRANCH,   /* what joins it, or the gradient of what left it */

    PT_ALL_TOKENS, /* "all": gathered from the tensor group */
    PT_ALL_GRADIENTS,
    PT_CHUNKED_GRADIENTS,
    PT_PARTIAL_SUMS,
    PT_LORA_INNER, /* between an adapter's two matmuls */
    PT_D_LORA_INNER,
    PT_NARROW_SCRATCH, /* see pt_narrow_plan */
    PT_EXPERT_LOAD,    /* in a step, the tokens of each layer's experts */
    PT_TOKEN_LOSSES,
    PT_BATCH,  /* pt_batch_rows() for each micro-batch */
    PT_TOTALS, /* one column for each pt_total */
    PT_SHARED_BUFFERS,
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

/* Experts with a document mask have one more row, the last, on every stage: 1 for padding. */
static inline bool pt_batch_marks_padding(const struct pt_workload *job)
{
    return job->document_mask && pt_model_experts(&job->model);
}

static inline int pt_batch_rows(const struct pt_workload *job)
{
    return PT_BATCH_ROWS + (job->document_mask ? 1 + job->model.learned_positions : 0) +
           pt_batch_marks_padding(job);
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
    struct pt_buffer_spec spec; /* the largest, where layers differ */
    /* In bytes. One copy is at offset + the multiples of these, each 0 if all share one. */
    int64_t offset, layer_step, copy_step;
};

struct pt_memory_plan {
    struct pt_buffer_plan shared[PT_SHARED_BUFFERS];
    struct pt_buffer_plan buffers[PT_MODULE_TYPES][PT_MODULE_BUFFERS];
    int64_t weights, gradients, optimizer, activations, total; /* bytes */
};

/* Of the schedule, it reads only how many copies there are. */
void pt_memory_plan(struct pt_memory_plan *plan, const struct pt_shard *shard,
                    const struct pt_parameters *parameters, const struct pt_schedule *schedule);

/*
 * The optimizer's bytes for each parameter: two moments, and a master weight unless the weights are
 * fp32 themselves. A compact state has half of each.
 */
static inline int pt_state_bytes(enum pt_dtype weights, bool compact)
{
    return (weights == PT_FP32 ? 2 : 3) * (compact ? 2 : 4);
}

/*
 * Where a chunk's layer number `layer` saves its activations. Those of job->full_layers borrow the
 * place of the first layer after them, which fills it later, and is done with it earlier.
 */
static inline int pt_saving_place(const struct pt_workload *job, int layer)
{
    return layer > job->full_layers ? layer - job->full_layers : 0;
}

/*
 * The buffer's place in the arena during an action. `layer` counts the chunk's earlier layers that
 * keep this buffer; or, for a constant, is the index of the layer's spec.
 */
static inline int64_t pt_buffer_offset(const struct pt_buffer_plan *plan,
                                       const struct pt_action *action, int layer)
{
    int copy = plan->spec.lifetime == PT_DEFERRED ? action->kept : action->saved;
    return plan->offset + layer * plan->layer_step + copy * plan->copy_step;
}

#endif
