/* The attention half of a layer: GQA, with norms on queries and keys. */
#include "worker/layers/attention.h"

#include <math.h>

static struct pt_block block_of(const struct pt_pass *pass)
{
    /* Keys and values are apart from the queries if several tensor ranks hold them. */
    return (struct pt_block){
        .columns = PT_QUERY,
        .column_count = pass->linear[PT_KEY].weight.data ? 2 : 1,
        .row = PT_PROJECTION,
        .wide = pass->buffer[PT_QKV],
        .dwide = pass->buffer[PT_D_QKV],
        .inner = pass->buffer[PT_ATTENDED],
        .dinner = pass->buffer[PT_D_ATTENDED],
        .reordered = pass->buffer[PT_REORDERED],
    };
}

/* Part 0 of a buffer is its queries, and part 1 the keys beside them. */
static struct pt_tensor part_of(const struct pt_pass *pass, struct pt_tensor qk, int part)
{
    int64_t dim = pass->spec->attention.head_dim, q = pass->shard->heads.count * dim;
    return part ? pt_cols(qk, q, pass->shard->kv_heads.count * dim) : pt_cols(qk, 0, q);
}

static void norm_each_head(const struct pt_pass *pass, struct pt_tensor qkv, bool rotates,
                           bool backward)
{
    for (int part = 0; part < 2; part++) {
        const struct pt_linear *linear = &pass->linear[PT_QUERY_NORM + part];
        struct pt_qk_norm norm = {
            .epsilon = (float)pass->shard->job.model.norm_epsilon,
            .x = part_of(pass, qkv, part),
            .table = rotates ? pass->buffer[PT_ROPE_TABLE] : (struct pt_tensor){0},
            .saved = part_of(pass, pass->buffer[PT_RAW_QK], part),
            .weight = linear->weight,
            .positions = pt_pass_positions(pass),
            .zero_centered = pass->shard->job.model.zero_centered_norms,
        };
        if (backward)
            pass->ops->qk_norm_backward(pass->device,
                                        &(struct pt_qk_norm_backward){norm, linear->dweight});
        else
            pass->ops->qk_norm(pass->device, &norm);
    }
}

/*
 * Each pass needs one mean over the whole row, to which all tensor ranks add. Ranks that share a
 * key-value head each count for their share: forward they have the same keys, and backward their
 * gradients are summed later.
 */
static void norm_all_heads(const struct pt_pass *pass, struct pt_tensor qkv, bool backward)
{
    struct pt_tensor means = pass->buffer[backward ? PT_QK_SLOPES : PT_QK_SQUARES];
    struct pt_sliced_norm norms[2];
    for (int part = 0; part < 2; part++) {
        struct pt_sliced_norm *norm = &norms[part];
        *norm = (struct pt_sliced_norm){
            .epsilon = (float)pass->shard->job.model.norm_epsilon,
            .x = part_of(pass, qkv, part),
            .saved = part_of(pass, pass->buffer[PT_RAW_QK], part),
            .weight = pass->linear[PT_QUERY_NORM + part].weight,
            .mean_squares = pt_cols(pass->buffer[PT_QK_SQUARES], part, 1),
        };
        struct pt_row_dots dots = {
            .out = pt_cols(means, part, 1),
            .a = norm->x,
            .b = backward ? norm->saved : norm->x,
            .weight = backward ? norm->weight : (struct pt_tensor){0},
            .factor = 1 / (float)(norm->x.cols * pass->mesh->tensor.size),
        };
        pass->ops->row_dots(pass->device, &dots);
    }
    pt_wait(pass->engine, pt_all_reduce(&pass->mesh->tensor, means));
    for (int part = 0; part < 2; part++) {
        struct pt_sliced_norm_backward back = {norms[part], pt_cols(means, part, 1),
                                               pass->linear[PT_QUERY_NORM + part].dweight};
        if (backward)
            pass->ops->sliced_norm_backward(pass->device, &back);
        else
            pass->ops->sliced_norm(pass->device, &norms[part]);
    }
}

/* What is done to queries and keys before they meet. */
static void norm_and_rotate(const struct pt_pass *pass, struct pt_tensor qkv, bool backward)
{
    const struct pt_attention_spec *attention = &pass->spec->attention;
    struct pt_tensor qk = pt_cols(qkv, 0, part_of(pass, qkv, 0).cols + part_of(pass, qkv, 1).cols);
    /* The norm of each head does the usual rotation on its way. */
    bool fused = attention->qk_norm == PT_QK_NORM_EACH_HEAD && !attention->rope.interleaved &&
                 pass->buffer[PT_ROPE_TABLE].cols == attention->head_dim;
    if (backward && !fused)
        pt_rope_rotate(pass, qk, attention->head_dim, 0, true);
    if (attention->qk_norm == PT_QK_NORM_EACH_HEAD)
        norm_each_head(pass, qkv, fused, backward);
    if (attention->qk_norm == PT_QK_NORM_ALL_HEADS)
        norm_all_heads(pass, qkv, backward);
    if (!backward && !fused)
        pt_rope_rotate(pass, qk, attention->head_dim, 0, false);
}

/* A window that holds the whole sequence is left out, since the plain causal mask is faster. */
static struct pt_attention_mask mask_of(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    int window = pass->spec->attention.window;
    struct pt_attention_mask mask = {.window = window < shard->job.seq ? window : 0,
                                     .positions = pt_pass_positions(pass)};
    if (mask.positions.data)
        mask.documents = pass->documents ? pass->documents : shard->tokens;
    return mask;
}

struct pt_ring pt_attention_ring(const struct pt_pass *pass, struct pt_qkv values,
                                 struct pt_qkv gradients)
{
    const struct pt_shard *shard = pass->shard;
    const struct pt_attention_spec *attention = &pass->spec->attention;
    struct pt_linear sinks = attention->sinks ? pass->linear[PT_SINKS] : (struct pt_linear){0};
    struct pt_attention_block block = {
        .q = values.q,
        .k = values.k,
        .v = values.v,
        .head_dim = attention->head_dim,
        .value_size = pt_value_dim(attention),
        .scale =
            attention->scale > 0 ? (float)attention->scale : 1 / sqrtf((float)attention->head_dim),
        .length = shard->length,
        .queries = {0, shard->length},
        .keys = {0, shard->length},
        .mask = mask_of(pass),
        .sinks = sinks.weight,
        .workspace = pass->buffer[PT_ATTENTION_WORKSPACE],
        .dropout = pt_pass_dropout(pass, PT_DROP_PROBABILITIES, attention->dropout),
        .first_head = shard->heads.first,
    };
    return (struct pt_ring){
        .group = &pass->mesh->context,
        .own = {.block = block,
                .dq = gradients.q,
                .dk = gradients.k,
                .dv = gradients.v,
                .dsinks = sinks.dweight,
                .out = pass->buffer[PT_ATTENDED],
                .dout = pass->buffer[PT_D_ATTENDED],
                .lse = pass->buffer[PT_LSE],
                .delta = pass->buffer[PT_DELTA]},
        .kv = pass->buffer[PT_RING_KV],
        .dkv = pass->buffer[PT_D_RING_KV],
        .sum = pass->buffer[PT_RING_SUM],
    };
}

static struct pt_qkv split(const struct pt_pass *pass, int buffer)
{
    struct pt_tensor all = pass->buffer[buffer], q = part_of(pass, all, 0),
                     k = part_of(pass, all, 1);
    return (struct pt_qkv){q, k, pt_cols(all, q.cols + k.cols, k.cols)};
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass, split(pass, PT_QKV), split(pass, PT_D_QKV));
    pt_block_forward_begin(pass, &block);
    pt_finish_steps(pass->overlap);
    norm_and_rotate(pass, block.wide, false);
    pt_ring_forward(&ring);
    pt_block_forward_end(pass, &block);
    return 0;
}

static void backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass, split(pass, PT_QKV), split(pass, PT_D_QKV));
    pt_block_backward_begin(pass, &block);
    pt_ring_backward(&ring);
    norm_and_rotate(pass, block.dwide, true);
    pt_block_backward_end(pass, &block);
}

static void backward_weights(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    pt_block_backward_weights(pass, &block);
}

const struct pt_module_code pt_gqa_code = {pt_rope_prepare, forward, backward, backward_weights};
