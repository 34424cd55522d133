#include "model/modules/embedding.h"

static void embedding_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                                 struct pt_parameter_spec *p)
{
    (void)layer;
    p[PT_TOKEN_TABLE] = (struct pt_parameter_spec){"embedding", model->vocabulary, model->hidden,
                                                   PT_TABLE, .split = PT_BY_VOCABULARY};
    if (model->learned_positions)
        p[PT_POSITION_TABLE] = (struct pt_parameter_spec){"positions", model->positions,
                                                          model->hidden, .kind = PT_TABLE};
}

static void embedding_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                              struct pt_buffer_spec *b)
{
    (void)layer;
    if (shard->job.model.learned_positions && !shard->job.document_mask)
        b[PT_POSITIONS] =
            (struct pt_buffer_spec){PT_CONSTANT, PT_INT32, 2, shard->own_tokens.count};
}

static void embedding_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                            struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    (void)layer;
    /* Forward scatters its sums, and backward gathers their gradient unless it is frozen. */
    if (!passes.weight_gradient || !shard->job.model.lora.rank)
        sent[PT_TP] = pt_token_gather_bytes(shard);
}

static void head_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                            struct pt_parameter_spec *p)
{
    (void)layer;
    p[PT_BLOCK_NORM] = pt_norm_parameter(model, "head.norm");
    p[PT_UNEMBEDDING] = (struct pt_parameter_spec){model->tied ? "embedding" : "head",
                                                   model->vocabulary,
                                                   model->hidden,
                                                   PT_LINEAR,
                                                   PT_BY_VOCABULARY,
                                                   .tied = model->tied};
}

static void head_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                         struct pt_buffer_spec *b)
{
    (void)layer;
    const struct pt_workload *job = &shard->job;
    int64_t own = shard->own_tokens.count, rows = shard->head_rows;
    b[PT_NORM_STATS] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, own, 2};
    b[PT_NORMED] = (struct pt_buffer_spec){PT_SCRATCH, job->dtype, own, job->model.hidden};
    b[PT_LOGITS] = (struct pt_buffer_spec){PT_SCRATCH, job->dtype, rows, shard->vocabulary.count};
    b[PT_LOGIT_STATS] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, job->degrees.tp * rows, 2};
}

/* It runs forward and back in one go, and its ranks trade two numbers for each token. */
static void head_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                       struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    (void)layer;
    int64_t stats = 2 * pt_dtype_size(PT_FP32) * shard->tokens * (shard->job.degrees.tp - 1);
    if (passes.input_gradient)
        sent[PT_TP] = 2 * pt_token_gather_bytes(shard) + stats;
}

const struct pt_module pt_embedding_module = {embedding_parameters, NULL, embedding_buffers,
                                              embedding_bytes};
const struct pt_module pt_head_module = {head_parameters, NULL, head_buffers, head_bytes};
