#include "model/modules/module.h"

struct pt_parameter_spec pt_norm_parameter(const struct pt_model *model, const char *name)
{
    return (struct pt_parameter_spec){name, model->hidden, 1, PT_NORM, .bias = model->layer_norm};
}

void pt_block_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                         const char *norm, const char *post_norm,
                         struct pt_parameter_spec *parameters)
{
    if (layer->norms != PT_POST_NORM)
        parameters[PT_BLOCK_NORM] = pt_norm_parameter(model, norm);
    if (layer->norms != PT_PRE_NORM)
        parameters[PT_BLOCK_POST_NORM] = pt_norm_parameter(model, post_norm);
}

void pt_block_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_buffer_spec *buffers)
{
    enum pt_dtype type = shard->job.dtype;
    int64_t own = shard->own_tokens.count, hidden = shard->job.model.hidden;
    if (layer->norms != PT_POST_NORM) {
        buffers[PT_NORM_STATS] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, own, 2};
        buffers[PT_NORMED] = (struct pt_buffer_spec){PT_CHEAP, type, own, hidden};
    }
    if (layer->norms != PT_PRE_NORM) {
        buffers[PT_POST_NORM_STATS] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, own, 2};
        buffers[PT_RAW_BRANCH] = (struct pt_buffer_spec){PT_SAVED, type, own, hidden};
    }
    if (pt_block_alters_branch(layer))
        buffers[PT_D_BRANCH] = (struct pt_buffer_spec){PT_DEFERRED, type, own, hidden};
}

void pt_keep_narrow(const struct pt_shard *shard, struct pt_buffer_spec *wide,
                    struct pt_buffer_spec *kept)
{
    /* Only adapters have gradients under LoRA, and they read the wide input. */
    if (!shard->recipe || shard->job.model.lora.rank || !wide->rows)
        return;
    struct pt_narrow_format format = pt_recipes[shard->recipe].formats[PT_INPUT_T];
    int64_t bytes = pt_narrow_layout_of(format, wide->cols, wide->rows).bytes;
    *kept = (struct pt_buffer_spec){PT_CHEAP, PT_INT32, 1, bytes / pt_dtype_size(PT_INT32)};
    wide->lifetime = PT_SCRATCH;
}

void pt_keep_input_narrow(const struct pt_shard *shard, struct pt_buffer_spec *buffers)
{
    if (shard->job.degrees.tp == 1)
        pt_keep_narrow(shard, &buffers[PT_NORMED], &buffers[PT_KEPT_INPUT]);
}

int64_t pt_token_gather_bytes(const struct pt_shard *shard)
{
    int64_t others = shard->tokens - shard->own_tokens.count;
    return others * shard->job.model.hidden * pt_dtype_size(shard->job.dtype);
}

/* Forward gathers and scatters. Backward gathers dy, and then scatters dx or gathers x, or both. */
int64_t pt_block_bytes(const struct pt_shard *shard, struct pt_passes passes)
{
    int backward = passes.input_gradient + passes.weight_gradient;
    return (2 * passes.forward + (backward > 0) + backward) * pt_token_gather_bytes(shard);
}

int64_t pt_all_reduce_bytes(int64_t floats, int ranks)
{
    return 2 * floats * pt_dtype_size(PT_FP32) * (ranks - 1) / ranks;
}
