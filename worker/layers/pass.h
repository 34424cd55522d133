/* All that one unit of the model needs to process one micro-batch, forward or backward. */
#ifndef PENTAD_WORKER_LAYERS_PASS_H
#define PENTAD_WORKER_LAYERS_PASS_H

#include "model/memory.h"
#include "worker/parallel/data_zero.h"

/* Work that one part of the model leaves half done, for the next to finish. */
struct pt_carry {
    /* Forward: the residual stream is this plus PT_BRANCH. The next norm adds them as it reads. */
    struct pt_tensor residual;
    /* Backward: the next part's gradient is on its way to PT_ALL_GRADIENTS. */
    bool gathering;
    struct pt_event gathered;
};

struct pt_pass {
    const struct pt_engine *engine;
    const struct pt_compute_api *ops; /* these two are the engine's */
    struct pt_device *device;
    const struct pt_shard *shard;
    const struct pt_mesh *mesh;

    int micro_batch;
    int documents; /* in it, as pt_attention_mask counts them; 0 if unknown */
    int layer;     /* the model's, from 0, if the unit is one */
    struct pt_linear linear[PT_SLOT_COUNT];
    struct pt_tensor buffer[PT_BUFFER_COUNT];
    /* The residual stream on either side of the unit, for this rank's own tokens. */
    struct pt_tensor input, output, dinput, doutput;
    struct pt_carry *carry;
    bool follows_layer; /* another layer of the chunk comes before this one */
    bool replaying;     /* a forward pass that only refills the saved buffers */
    bool deferring;     /* a backward pass that leaves the weights' gradients for later */

    struct pt_dispatcher *dispatcher;
    int32_t *traffic;    /* on the host: what this layer's forward pass sent to which expert */
    float balance_scale; /* see pt_route_backward */
};

/* One of this micro-batch's rows of PT_BATCH. */
static inline struct pt_tensor pt_pass_batch(const struct pt_pass *pass, int row)
{
    int64_t first = (int64_t)pass->micro_batch * pt_batch_rows(&pass->shard->job);
    return pt_rows(pass->buffer[PT_BATCH], first + row, 1);
}

/* Left out unless there is a document mask. */
static inline struct pt_tensor pt_pass_positions(const struct pt_pass *pass)
{
    return pass->shard->job.document_mask ? pt_pass_batch(pass, PT_BATCH_POSITIONS)
                                          : (struct pt_tensor){0};
}

/* Whether norms' outputs and activations must be computed again before weight gradients. */
static inline bool pt_pass_selective(const struct pt_pass *pass)
{
    return pass->shard->job.recompute == PT_RECOMPUTE_SELECTIVE;
}

/* Adds up `values` into one of the step's totals. */
static inline void pt_pass_tally(const struct pt_pass *pass, enum pt_total total,
                                 struct pt_tensor values)
{
    pass->ops->sum(pass->device, &(struct pt_sum){
                                     .total = pt_cols(pass->buffer[PT_TOTALS], total, 1),
                                     .x = values,
                                 });
}

#endif
