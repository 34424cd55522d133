/* The attention half of a layer: GQA, with RoPE and norms on queries and keys. */
#include <math.h>
#include <stdlib.h>

#include "model/modules/attention.h"
#include "worker/layers/block.h"
#include "worker/parallel/ring_attention.h"

/* In radians per token, for one pair of a head's elements. */
static double rope_frequency(const struct pt_rope_spec *rope, int pair, int pairs)
{
    double frequency = pow(rope->theta, -(double)pair / pairs);
    if (rope->type == PT_ROPE_DEFAULT)
        return frequency;
    if (rope->type == PT_ROPE_LINEAR)
        return frequency / rope->factor;
    /* Llama 3 slows the waves that turned only a few times in the original context. */
    double turns = rope->original_positions * frequency / (2 * M_PI);
    if (turns >= rope->high_frequency_factor)
        return frequency;
    if (turns <= rope->low_frequency_factor)
        return frequency / rope->factor;
    double kept = (turns - rope->low_frequency_factor) /
                  (rope->high_frequency_factor - rope->low_frequency_factor);
    return frequency * (kept + (1 - kept) / rope->factor);
}

/* A row for each token of a sequence or, with documents, each position. */
static int upload_rope_table(const struct pt_pass *pass, struct pt_error *error)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor table = pass->buffer[PT_ROPE_TABLE];
    if (table.rows == 0)
        return 0;
    float *values = malloc(pt_tensor_bytes(table));
    if (!values)
        return pt_out_of_memory(error);
    int pairs = (int)table.cols / 2;
    for (int pair = 0; pair < pairs; pair++) {
        double frequency = rope_frequency(&pass->spec->attention.rope, pair, pairs);
        for (int row = 0; row < table.rows; row++) {
            int position = shard->job.document_mask ? row : pt_context_position(shard, row);
            double angle = frequency * position;
            values[row * table.cols + pair] = (float)cos(angle);
            values[row * table.cols + pairs + pair] = (float)sin(angle);
        }
    }
    pt_engine_upload(pass->engine, table, values);
    free(values);
    return 0;
}

static struct pt_block block_of(const struct pt_pass *pass)
{
    /* Keys and values are apart from the queries if several tensor ranks hold them. */
    return (struct pt_block){
        .columns = &pass->linear[PT_QUERY],
        .column_count = pass->linear[PT_KEY].weight.data ? 2 : 1,
        .row = &pass->linear[PT_PROJECTION],
        .wide = pass->buffer[PT_QKV],
        .dwide = pass->buffer[PT_D_QKV],
        .inner = pass->buffer[PT_ATTENDED],
        .dinner = pass->buffer[PT_D_ATTENDED],
    };
}

/* Part 0 of a buffer is its queries, and part 1 the keys beside them. */
static struct pt_tensor part_of(const struct pt_pass *pass, struct pt_tensor qk, int part)
{
    int64_t dim = pass->spec->attention.head_dim, q = pass->shard->heads.count * dim;
    return part ? pt_cols(qk, q, pass->shard->kv_heads.count * dim) : pt_cols(qk, 0, q);
}

/* This one rotates as well. */
static void norm_each_head(const struct pt_pass *pass, struct pt_tensor qkv, bool backward)
{
    for (int part = 0; part < 2; part++) {
        const struct pt_linear *linear = &pass->linear[PT_QUERY_NORM + part];
        struct pt_qk_norm norm = {
            .epsilon = (float)pass->shard->job.model.norm_epsilon,
            .x = part_of(pass, qkv, part),
            .table = pass->buffer[PT_ROPE_TABLE],
            .saved = part_of(pass, pass->buffer[PT_RAW_QK], part),
            .weight = linear->weight,
            .positions = pt_pass_positions(pass),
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
    enum pt_qk_norm_span norm = pass->spec->attention.qk_norm;
    struct pt_tensor table = pass->buffer[PT_ROPE_TABLE];
    int64_t qk = part_of(pass, qkv, 0).cols + part_of(pass, qkv, 1).cols;
    if (norm == PT_QK_NORM_EACH_HEAD) {
        norm_each_head(pass, qkv, backward);
        return;
    }
    if (norm == PT_QK_NORM_ALL_HEADS && !backward)
        norm_all_heads(pass, qkv, false);
    if (table.rows)
        pass->ops->rope(pass->device, &(struct pt_rope){pt_cols(qkv, 0, qk), table, backward,
                                                        .positions = pt_pass_positions(pass)});
    if (norm == PT_QK_NORM_ALL_HEADS && backward)
        norm_all_heads(pass, qkv, true);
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

static struct pt_ring ring_of(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor qkv = pass->buffer[PT_QKV], dqkv = pass->buffer[PT_D_QKV];
    int size = pass->spec->attention.head_dim;
    double scale = pass->spec->attention.scale;
    int64_t q = (int64_t)shard->heads.count * size, k = (int64_t)shard->kv_heads.count * size;
    struct pt_attention_block block = {
        .q = pt_cols(qkv, 0, q),
        .k = pt_cols(qkv, q, k),
        .v = pt_cols(qkv, q + k, k),
        .head_dim = size,
        .value_size = size,
        .scale = scale > 0 ? (float)scale : 1 / sqrtf((float)size),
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

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_block block = block_of(pass);
    struct pt_ring ring = ring_of(pass);
    pt_block_forward_begin(pass, &block);
    norm_and_rotate(pass, block.wide, false);
    pt_ring_forward(&ring);
    pt_block_forward_end(pass, &block);
    return 0;
}

static void backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_ring ring = ring_of(pass);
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

const struct pt_module_code pt_gqa_code = {upload_rope_table, forward, backward, backward_weights};
