/* The attention half of a layer. Tensor ranks divide the heads. */
#include <math.h>

#include "worker/layers/units.h"
#include "worker/parallel/tensor.h"

static struct pt_block block_of(const struct pt_pass *pass)
{
    _Static_assert(PT_SLOT_KV == PT_SLOT_QKV + 1, "the two slots are passed as an array");
    return (struct pt_block){
        .norm = {PT_SLOT_ATTENTION_NORM, PT_ATTENTION_NORMED, PT_ATTENTION_STATS},
        .columns = &pass->linear[PT_SLOT_QKV],
        .column_count = pass->linear[PT_SLOT_KV].weight.data ? 2 : 1,
        .row = &pass->linear[PT_SLOT_PROJECTION],
        .x = pass->input,
        .dx = pass->dinput,
        .dy = pass->buffer[PT_D_MIDDLE],
        .wide = pass->buffer[PT_QKV],
        .dwide = pass->buffer[PT_D_QKV],
        .inner = pass->buffer[PT_ATTENDED],
        .dinner = pass->buffer[PT_D_ATTENDED],
        .follows_block = pass->follows_layer && !pass->shard->job.model.experts,
    };
}

static void norm_heads(const struct pt_pass *pass, enum pt_slot slot, struct pt_tensor x,
                       struct pt_tensor saved, bool backward)
{
    struct pt_head_norm norm = {
        .epsilon = (float)pass->shard->job.model.norm_epsilon,
        .x = x,
        .table = pass->buffer[PT_ROPE_TABLE],
        .saved = saved,
        .weight = pass->linear[slot].weight,
        .positions = pt_pass_positions(pass),
    };
    if (backward)
        pass->ops->head_norm_backward(
            pass->device, &(struct pt_head_norm_backward){norm, pass->linear[slot].dweight});
    else
        pass->ops->head_norm(pass->device, &norm);
}

/* What is done to queries and keys before they meet. They lie side by side. */
static void position(const struct pt_pass *pass, struct pt_tensor qkv, bool backward)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor table = pass->buffer[PT_ROPE_TABLE], raw = pass->buffer[PT_RAW_QK];
    int64_t q = shard->heads.count * table.cols, k = shard->kv_heads.count * table.cols;
    if (shard->job.model.head_norm) {
        norm_heads(pass, PT_SLOT_QUERY_NORM, pt_cols(qkv, 0, q), pt_cols(raw, 0, q), backward);
        norm_heads(pass, PT_SLOT_KEY_NORM, pt_cols(qkv, q, k), pt_cols(raw, q, k), backward);
    } else if (table.rows) {
        pass->ops->rope(pass->device, &(struct pt_rope){pt_cols(qkv, 0, q + k), table, backward,
                                                        pt_pass_positions(pass)});
    }
}

/* A window that holds the whole sequence is left out, since the plain causal mask is faster. */
static struct pt_attention_mask mask_of(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    int window = pt_model_window(&shard->job.model, pass->layer);
    struct pt_attention_mask mask = {.window = window < shard->job.seq ? window : 0,
                                     .positions = pt_pass_positions(pass)};
    if (mask.positions.data)
        mask.documents = pass->documents ? pass->documents : shard->tokens;
    return mask;
}

struct pt_ring pt_attention_ring(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor qkv = pass->buffer[PT_QKV], dqkv = pass->buffer[PT_D_QKV];
    int size = shard->job.model.head_dim;
    int64_t q = (int64_t)shard->heads.count * size, k = (int64_t)shard->kv_heads.count * size;
    struct pt_attention_block block = {
        .q = pt_cols(qkv, 0, q),
        .k = pt_cols(qkv, q, k),
        .v = pt_cols(qkv, q + k, k),
        .head_dim = size,
        .value_size = size,
        .scale = 1 / sqrtf((float)size),
        .length = shard->length,
        .queries = {0, shard->length},
        .keys = {0, shard->length},
        .mask = mask_of(pass),
        .workspace = pass->buffer[PT_ATTENTION_WORKSPACE],
    };
    return (struct pt_ring){
        .group = &pass->mesh->context,
        .own = {.block = block,
                .dq = pt_cols(dqkv, 0, q),
                .dk = pt_cols(dqkv, q, k),
                .dv = pt_cols(dqkv, q + k, k),
                .out = pass->buffer[PT_ATTENDED],
                .dout = pass->buffer[PT_D_ATTENDED],
                .lse = pass->buffer[PT_LSE],
                .delta = pass->buffer[PT_DELTA]},
        .kv = pass->buffer[PT_RING_KV],
        .dkv = pass->buffer[PT_D_RING_KV],
        .sum = pass->buffer[PT_RING_SUM],
    };
}

void pt_attention_forward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass);
    pt_block_forward_begin(pass, &block);
    position(pass, block.wide, false);
    pt_ring_forward(&ring);
    pt_block_forward_end(pass, &block);
}

void pt_attention_backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass);
    pt_block_backward_begin(pass, &block);
    pt_ring_backward(&ring);
    position(pass, block.dwide, true);
    pt_block_backward_end(pass, &block);
}

void pt_attention_backward_weights(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    pt_block_backward_weights(pass, &block);
}
