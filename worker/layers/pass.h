/* The code that runs each module of model/modules, and all that it needs for one micro-batch. */
#ifndef PENTAD_WORKER_LAYERS_PASS_H
#define PENTAD_WORKER_LAYERS_PASS_H

#include "common/arithmetic.h"
#include "model/memory.h"
#include "worker/parallel/data_zero.h"
#include "worker/parallel/expert.h"
#include "worker/parallel/tensor.h"

struct pt_pass {
    const struct pt_engine *engine;
    const struct pt_compute_api *ops; /* these two are the engine's */
    struct pt_device *device;
    const struct pt_shard *shard;
    const struct pt_mesh *mesh;
    struct pt_tensor_parallel *tp;
    struct pt_overlap *overlap;
    struct pt_span chunks; /* of the tokens, that a queued step is for; with none, it is for all */
    struct pt_passes does;
    bool evaluating; /* no backward pass follows */

    int micro_batch;
    int documents;          /* in it, as pt_attention_mask counts them; 0 if unknown */
    int64_t trained_tokens; /* in the whole step */
    const struct pt_layer_spec *spec;
    /* By the names in the module's header. */
    const struct pt_linear *linear;
    struct pt_tensor buffer[PT_MODULE_BUFFERS];
    const struct pt_tensor *shared; /* by pt_shared_buffer */

    /* The residual stream on either side of the module, for this rank's own tokens. */
    struct pt_tensor input, output, dinput, doutput;
    /* Where this is set, the stream is it plus PT_BRANCH, which the next module adds up. */
    struct pt_tensor *carry;
    /* If not 0, the module before gathers dinput as it is, in so many chunks, which can begin
     * early. */
    int prefetches;

    /* All but its probability, and with a key for the module. There is none in evaluation. */
    const struct pt_dropout_mask *dropout;

    struct pt_routes routes; /* with experts */
    float balance_scale;     /* see pt_route_backward */
};

/*
 * Backward finds the gradient of the module's input, and adds to those of its weights. Only the
 * first holds up the previous layer, so a schedule may leave the second to backward_weights.
 */
struct pt_module_code {
    /* Optional: fills its PT_CONSTANT buffers. The pass has no weights and no micro-batch. */
    int (*prepare)(const struct pt_pass *pass, struct pt_error *error);
    int (*forward)(const struct pt_pass *pass, struct pt_error *error);
    void (*backward)(const struct pt_pass *pass);
    void (*backward_weights)(const struct pt_pass *pass); /* optional */
};

extern const struct pt_module_code pt_embedding_code, pt_gqa_code, pt_mla_code, pt_mlp_code,
    pt_moe_code, pt_head_code;

/* Where the pass's chunks start among so many rows: this rank's own tokens, or all as gathered. */
static inline int pt_chunk_start(const struct pt_pass *pass, int64_t rows)
{
    return (int)(rows / pass->shard->tensor_chunks * pass->chunks.first);
}

static inline struct pt_tensor pt_chunk(const struct pt_pass *pass, struct pt_tensor tokens)
{
    int64_t rows = tokens.rows / pass->shard->tensor_chunks * pass->chunks.count;
    return rows ? pt_rows(tokens, pt_chunk_start(pass, tokens.rows), rows) : tokens;
}

/* One of this micro-batch's rows of PT_BATCH. */
static inline struct pt_tensor pt_pass_batch(const struct pt_pass *pass, int row)
{
    int64_t first = (int64_t)pass->micro_batch * pt_batch_rows(&pass->shard->job);
    return pt_rows(pass->shared[PT_BATCH], first + row, 1);
}

/* Left out unless there is a document mask. */
static inline struct pt_tensor pt_pass_positions(const struct pt_pass *pass)
{
    return pass->shard->job.document_mask ? pt_pass_batch(pass, PT_BATCH_POSITIONS)
                                          : (struct pt_tensor){0};
}

/* Where in a module dropout is. */
enum pt_dropout_site { PT_DROP_OUTPUT, PT_DROP_PROBABILITIES, PT_DROP_SITES };

static inline struct pt_dropout_mask pt_pass_dropout(const struct pt_pass *pass,
                                                     enum pt_dropout_site site, double probability)
{
    if (!pass->dropout || probability == 0)
        return (struct pt_dropout_mask){0};
    struct pt_dropout_mask mask = *pass->dropout;
    mask.probability = (float)probability;
    mask.key = pt_mix64(mask.key + site);
    return mask;
}

/* Whether PT_CHEAP buffers must be computed again before weight gradients. */
static inline bool pt_pass_selective(const struct pt_pass *pass)
{
    return pass->shard->job.recompute == PT_RECOMPUTE_SELECTIVE && !pass->does.recomputed;
}

/* Whether backward will use what this forward pass leaves in them. */
static inline bool pt_pass_saves_cheap(const struct pt_pass *pass)
{
    return !pass->evaluating &&
           (pass->does.recomputed || pass->shard->job.recompute <= PT_RECOMPUTE_NONE);
}

/* Adds up `values` into one of the step's totals. */
static inline void pt_pass_add_total(const struct pt_pass *pass, enum pt_total total,
                                     struct pt_tensor values)
{
    pass->ops->sum(pass->device, &(struct pt_sum){
                                     .total = pt_cols(pass->shared[PT_TOTALS], total, 1),
                                     .x = values,
                                 });
}

#endif
