/* All that one unit of the model needs to process one micro-batch, forward or backward. */
#ifndef PENTAD_WORKER_MODEL_PASS_H
#define PENTAD_WORKER_MODEL_PASS_H

#include "common/model/memory.h"
#include "worker/parallel/data.h"

struct pt_pass {
    const struct pt_engine *engine;
    const struct pt_compute_api *ops; /* these two are the engine's */
    struct pt_device *device;
    const struct pt_shard *shard;
    const struct pt_mesh *mesh;

    int micro_batch;
    struct pt_linear linear[PT_SLOT_COUNT];
    struct pt_tensor buffer[PT_BUFFER_COUNT];
    /* The residual stream on either side of the unit, for this rank's own tokens. */
    struct pt_tensor input, output, dinput, doutput;

    struct pt_dispatcher *dispatcher;
    int32_t *traffic;    /* on the host: what this layer's forward pass sent to which expert */
    float balance_scale; /* see pt_route_backward */
};

/* One of the PT_BATCH_ROWS of this micro-batch. */
static inline struct pt_tensor pt_pass_batch(const struct pt_pass *pass, int row)
{
    return pt_rows(pass->buffer[PT_BATCH], (int64_t)pass->micro_batch * PT_BATCH_ROWS + row, 1);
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
