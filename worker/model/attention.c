/* The attention half of a layer. Tensor ranks divide the heads. */
#include "worker/model/linear.h"
#include "worker/model/units.h"
#include "worker/parallel/context.h"
#include "worker/parallel/tensor.h"

static const struct pt_norm_site norm = {PT_SLOT_ATTENTION_NORM, PT_ATTENTION_NORMED,
                                         PT_ATTENTION_STATS};

static struct pt_column_parallel qkv_layer(const struct pt_pass *pass)
{
    _Static_assert(PT_SLOT_KV == PT_SLOT_QKV + 1, "the two slots are passed as an array");
    return (struct pt_column_parallel){
        .linears = &pass->linear[PT_SLOT_QKV],
        .count = pass->linear[PT_SLOT_KV].weight.data ? 2 : 1,
        .x = pass->buffer[PT_ATTENTION_NORMED],
        .y = pass->buffer[PT_QKV],
        .dy = pass->buffer[PT_D_QKV],
    };
}

static struct pt_row_parallel projection_layer(const struct pt_pass *pass)
{
    return (struct pt_row_parallel){
        .linear = &pass->linear[PT_SLOT_PROJECTION],
        .x = pass->buffer[PT_ATTENDED],
        .dx = pass->buffer[PT_D_ATTENDED],
        .residual = pass->input,
        .y = pass->buffer[PT_MIDDLE],
        .dy = pass->buffer[PT_D_MIDDLE],
        .all_dy = PT_D_ALL_MIDDLE,
    };
}

/* Queries and keys lie side by side, so one sweep turns both. */
static void rotate(const struct pt_pass *pass, struct pt_tensor qkv, bool inverse)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor table = pass->buffer[PT_ROPE_TABLE];
    if (table.rows == 0)
        return;
    int64_t width = (shard->heads.count + shard->kv_heads.count) * table.cols;
    pass->ops->rope(pass->device, &(struct pt_rope){pt_cols(qkv, 0, width), table, inverse});
}

void pt_attention_forward(const struct pt_pass *pass)
{
    struct pt_column_parallel qkv = qkv_layer(pass);
    struct pt_row_parallel projection = projection_layer(pass);
    pt_norm_forward(pass, norm, pass->input);
    pt_column_forward(pass, &qkv);
    rotate(pass, qkv.y, false);
    pt_context_attention_forward(pass);
    pt_row_forward(pass, &projection);
}

void pt_attention_backward_input(const struct pt_pass *pass)
{
    struct pt_column_parallel qkv = qkv_layer(pass);
    struct pt_row_parallel projection = projection_layer(pass);
    pt_row_backward_input(pass, &projection);
    pt_context_attention_backward(pass);
    rotate(pass, qkv.dy, true);
    pt_column_backward_input(pass, &qkv);
    pt_norm_backward(pass, norm, pass->dinput, pass->input, projection.dy);
}

void pt_attention_backward_weights(const struct pt_pass *pass)
{
    struct pt_column_parallel qkv = qkv_layer(pass);
    struct pt_row_parallel projection = projection_layer(pass);
    pt_row_backward_weights(pass, &projection);
    pt_column_backward_weights(pass, &qkv);
}
