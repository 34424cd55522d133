#include "model/modules/attention.h"

#include "common/arithmetic.h"

static struct pt_parameter_spec projection_of(const struct pt_model *model,
                                              const struct pt_attention_spec *attention)
{
    return (struct pt_parameter_spec){"attention.output",
                                      model->hidden,
                                      (int64_t)attention->heads * pt_value_dim(attention),
                                      PT_RESIDUAL_LINEAR,
                                      PT_BY_HEADS,
                                      .by_inputs = true,
                                      .bias = attention->output_bias};
}

static void gqa_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                           struct pt_parameter_spec *p)
{
    const struct pt_attention_spec *attention = &layer->attention;
    int64_t hidden = model->hidden, dim = attention->head_dim;
    int64_t q = attention->heads * dim, kv = attention->kv_heads * dim;
    bool bias = attention->qkv_bias, all = attention->qk_norm == PT_QK_NORM_ALL_HEADS;
    p[PT_BLOCK_NORM] = pt_norm_parameter(model, "attention.norm");
    p[PT_QUERY] = (struct pt_parameter_spec){"attention.query", q,           hidden,
                                             PT_LINEAR,         PT_BY_HEADS, .bias = bias};
    p[PT_KEY] = (struct pt_parameter_spec){"attention.key", kv,           hidden,       PT_LINEAR,
                                           PT_BY_KV_HEADS,  .bias = bias, .fused = true};
    p[PT_VALUE] = p[PT_KEY];
    p[PT_VALUE].name = "attention.value";
    p[PT_PROJECTION] = projection_of(model, attention);
    if (!attention->qk_norm)
        return;
    p[PT_QUERY_NORM] = (struct pt_parameter_spec){"attention.query_norm", all ? q : dim, 1, PT_NORM,
                                                  .split = all ? PT_BY_HEADS : PT_UNSPLIT};
    p[PT_KEY_NORM] = (struct pt_parameter_spec){"attention.key_norm", all ? kv : dim, 1, PT_NORM,
                                                .split = all ? PT_BY_KV_HEADS : PT_UNSPLIT};
}

/* Every tensor rank projects down to the latents, norms them, and projects up to its own heads. */
static void mla_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                           struct pt_parameter_spec *p)
{
    const struct pt_attention_spec *attention = &layer->attention;
    const struct pt_latent_spec *latent = &attention->latent;
    int64_t hidden = model->hidden, heads = attention->heads, rank = latent->query_rank;
    bool bias = attention->qkv_bias;
    *p++ = pt_norm_parameter(model, "attention.norm");
    *p++ = (struct pt_parameter_spec){"attention.query_down", rank, hidden, .bias = bias};
    /* One rotary key, made beside the latent vector, serves all heads. */
    *p++ = (struct pt_parameter_spec){"attention.kv_down", latent->kv_rank + latent->rope_dim,
                                      hidden, .bias = bias, .fused = true};
    *p++ = (struct pt_parameter_spec){"attention.query_latent_norm", rank, 1, .kind = PT_NORM};
    *p++ =
        (struct pt_parameter_spec){"attention.kv_latent_norm", latent->kv_rank, 1, .kind = PT_NORM};
    *p++ = (struct pt_parameter_spec){"attention.query_up", heads * attention->head_dim,
                                      rank ? rank : hidden, .split = PT_BY_HEADS};
    *p++ = (struct pt_parameter_spec){"attention.kv_up",
                                      heads * (latent->nope_dim + latent->value_dim),
                                      latent->kv_rank, .split = PT_BY_HEADS};
    *p = projection_of(model, attention);
}

double pt_mean_keys(const struct pt_attention_spec *attention, int seq)
{
    double window = (double)(attention->window ? pt_min(attention->window, seq) : seq);
    return seq ? window - window * window / (2.0 * seq) : 0;
}

static double flops(const struct pt_layer_spec *layer, int seq)
{
    const struct pt_attention_spec *attention = &layer->attention;
    double width = (double)attention->heads * (attention->head_dim + pt_value_dim(attention));
    return 2 * width * pt_mean_keys(attention, seq);
}

static void buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                    struct pt_buffer_spec *b)
{
    const struct pt_attention_spec *attention = &layer->attention;
    enum pt_dtype type = shard->job.dtype;
    int64_t tokens = shard->tokens, heads = shard->heads.count, dim = attention->head_dim;
    int64_t q = heads * dim, k = shard->kv_heads.count * dim;
    pt_block_buffers(shard, layer, b);
    b[PT_QKV] = (struct pt_buffer_spec){PT_SAVED, type, tokens, q + 2 * k};
    b[PT_D_QKV] = (struct pt_buffer_spec){PT_DEFERRED, type, tokens, q + 2 * k};
    b[PT_ATTENDED] = (struct pt_buffer_spec){PT_SAVED, type, tokens, q};
    b[PT_D_ATTENDED] = (struct pt_buffer_spec){PT_SCRATCH, type, tokens, q};
    b[PT_LSE] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, tokens, heads};
    b[PT_DELTA] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, heads};
    b[PT_ATTENTION_WORKSPACE] = (struct pt_buffer_spec){PT_SCRATCH, PT_INT32, 1,
                                                        pt_ceil_div(shard->attention_workspace, 4)};
    if (attention->qk_norm)
        b[PT_RAW_QK] = (struct pt_buffer_spec){PT_SAVED, type, tokens, q + k};
    if (attention->qk_norm == PT_QK_NORM_ALL_HEADS) {
        b[PT_QK_SQUARES] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, tokens, 2};
        b[PT_QK_SLOPES] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, 2};
    }
    if (shard->job.degrees.cp > 1) {
        b[PT_RING_KV] = (struct pt_buffer_spec){PT_SCRATCH, type, 2 * tokens, 2 * k};
        b[PT_D_RING_KV] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, 3 * tokens, 2 * k};
        b[PT_RING_SUM] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, q};
    }
    /* In a document, any of this rank's tokens may have any earlier position. */
    int64_t positions = shard->job.document_mask ? shard->job.seq : shard->length;
    if (attention->rope.theta > 0)
        b[PT_ROPE_TABLE] = (struct pt_buffer_spec){PT_CONSTANT, PT_FP32, positions, dim};
}

/* Keys and values go round the ring in both passes. Their gradients go all the way, in fp32. */
static void bytes_sent(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                       struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    const struct pt_degrees *by = &shard->job.degrees;
    int64_t tokens = shard->tokens, turns = passes.forward + passes.input_gradient;
    int64_t kv = 2 * tokens * shard->kv_heads.count * layer->attention.head_dim;
    sent[PT_TP] = pt_block_bytes(shard, passes);
    if (layer->attention.qk_norm == PT_QK_NORM_ALL_HEADS)
        sent[PT_TP] += turns * pt_all_reduce_bytes(2 * tokens, by->tp);
    sent[PT_CP] = turns * (by->cp - 1) * kv * pt_dtype_size(shard->job.dtype);
    if (passes.input_gradient && by->cp > 1)
        sent[PT_CP] += by->cp * kv * pt_dtype_size(PT_FP32);
}

const struct pt_module pt_gqa_module = {gqa_parameters, flops, buffers, bytes_sent};
const struct pt_module pt_mla_module = {.parameters = mla_parameters, .flops = flops};
