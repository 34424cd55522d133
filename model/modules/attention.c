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
    pt_block_parameters(model, layer, "attention.norm", "attention.post_norm", p);
    p[PT_QUERY] = (struct pt_parameter_spec){"attention.query", q,           hidden,
                                             PT_LINEAR,         PT_BY_HEADS, .bias = bias};
    p[PT_QUERY].rows *= 1 + attention->gated;
    p[PT_KEY] = (struct pt_parameter_spec){"attention.key", kv,           hidden,       PT_LINEAR,
                                           PT_BY_KV_HEADS,  .bias = bias, .fused = true};
    p[PT_VALUE] = p[PT_KEY];
    p[PT_VALUE].name = "attention.value";
    p[PT_PROJECTION] = projection_of(model, attention);
    if (attention->sinks)
        p[PT_SINKS] = (struct pt_parameter_spec){"attention.sinks", attention->heads, 1,
                                                 PT_SCORE_OFFSET, .split = PT_BY_HEADS};
    if (!attention->qk_norm)
        return;
    p[PT_QUERY_NORM] = (struct pt_parameter_spec){"attention.query_norm", all ? q : dim, 1, PT_NORM,
                                                  .split = all ? PT_BY_HEADS : PT_UNSPLIT};
    p[PT_KEY_NORM] = (struct pt_parameter_spec){"attention.key_norm", all ? kv : dim, 1, PT_NORM,
                                                .split = all ? PT_BY_KV_HEADS : PT_UNSPLIT};
}

static void mla_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                           struct pt_parameter_spec *p)
{
    const struct pt_attention_spec *attention = &layer->attention;
    const struct pt_latent_spec *latent = &attention->latent;
    int64_t hidden = model->hidden, heads = attention->heads, rank = latent->query_rank;
    bool bias = attention->qkv_bias;
    pt_block_parameters(model, layer, "attention.norm", "attention.post_norm", p);
    p += PT_COMPRESSION;
    *p++ = (struct pt_parameter_spec){"attention.query_down", rank, hidden, .bias = bias};
    /* One rotary key, made beside the latent vector, serves all heads. */
    *p++ = (struct pt_parameter_spec){"attention.kv_down", latent->kv_rank + latent->rope_dim,
                                      hidden, .bias = bias, .fused = true};
    *p++ = (struct pt_parameter_spec){"attention.query_latent_norm", rank, 1, .kind = PT_NORM};
    *p++ =
        (struct pt_parameter_spec){"attention.kv_latent_norm", latent->kv_rank, 1, .kind = PT_NORM};
    *p++ = (struct pt_parameter_spec){rank ? "attention.query_up" : "attention.query",
                                      heads * attention->head_dim, rank ? rank : hidden,
                                      .split = PT_BY_HEADS};
    *p++ = (struct pt_parameter_spec){"attention.kv_up",
                                      heads * (latent->nope_dim + latent->value_dim),
                                      latent->kv_rank, .split = PT_BY_HEADS};
    *p = projection_of(model, attention);
}

double pt_mean_keys(const struct pt_attention_spec *attention, int seq)
{
    double window = (double)(attention->window ? pt_min(attention->window, seq) : seq);
    if (attention->chunked && seq) {
        double rest = seq % (int)window;
        return ((seq - rest) * window + rest * rest) / (2.0 * seq);
    }
    return seq ? window - window * window / (2.0 * seq) : 0;
}

static double flops(const struct pt_layer_spec *layer, int seq)
{
    const struct pt_attention_spec *attention = &layer->attention;
    double width = (double)attention->heads * (attention->head_dim + pt_value_dim(attention));
    return 2 * width * pt_mean_keys(attention, seq);
}

static void gqa_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                        struct pt_buffer_spec *b)
{
    const struct pt_attention_spec *attention = &layer->attention;
    enum pt_dtype type = shard->job.dtype;
    int64_t tokens = shard->tokens, heads = shard->heads.count, dim = attention->head_dim;
    int64_t q = heads * dim, k = shard->kv_heads.count * dim;
    int64_t out = heads * pt_value_dim(attention),
            kv = k + (int64_t)shard->kv_heads.count * pt_value_dim(attention);
    pt_block_buffers(shard, layer, b);
    if (!attention->latent.kv_rank)
        pt_keep_input_narrow(shard, b);
    b[PT_QKV] = (struct pt_buffer_spec){PT_SAVED, type, tokens, q + kv};
    b[PT_D_QKV] = (struct pt_buffer_spec){PT_DEFERRED, type, tokens, q + kv};
    b[PT_ATTENDED] = (struct pt_buffer_spec){PT_SAVED, type, tokens, out};
    b[PT_D_ATTENDED] = (struct pt_buffer_spec){PT_SCRATCH, type, tokens, out};
    b[PT_LSE] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, tokens, heads};
    b[PT_DELTA] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, heads};
    b[PT_ATTENTION_WORKSPACE] = (struct pt_buffer_spec){PT_SCRATCH, PT_INT32, 1,
                                                        pt_ceil_div(shard->attention_workspace, 4)};
    if (shard->tensor_chunks > 1)
        b[PT_REORDERED] = (struct pt_buffer_spec){PT_SCRATCH, type, tokens / shard->tensor_chunks,
                                                  pt_max(q + kv, out)};
    if (attention->qk_norm)
        b[PT_RAW_QK] = (struct pt_buffer_spec){PT_SAVED, type, tokens, q + k};
    if (attention->qk_norm == PT_QK_NORM_ALL_HEADS) {
        b[PT_QK_SQUARES] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, tokens, 2};
        b[PT_QK_SLOPES] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, 2};
    }
    if (shard->job.degrees.cp > 1) {
        b[PT_RING_KV] = (struct pt_buffer_spec){PT_SCRATCH, type, 2 * tokens, kv};
        b[PT_D_RING_KV] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, 3 * tokens, kv};
        b[PT_RING_SUM] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, tokens, pt_max(q, out)};
    }
    /* In a document, any of this rank's tokens may have any earlier position. */
    int64_t positions = shard->job.document_mask ? shard->job.seq : shard->length;
    if (attention->rope.theta > 0)
        b[PT_ROPE_TABLE] =
            (struct pt_buffer_spec){PT_CONSTANT, PT_FP32, positions, pt_rope_dim(attention)};
}

int64_t pt_latent_width(const struct pt_model *model, const struct pt_latent_spec *latent)
{
    return (latent->query_rank ? latent->query_rank : model->hidden) + latent->kv_rank +
           latent->rope_dim;
}

static void mla_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                        struct pt_buffer_spec *b)
{
    const struct pt_latent_spec *latent = &layer->attention.latent;
    enum pt_dtype type = shard->job.dtype;
    int64_t tokens = shard->tokens, own = shard->own_tokens.count, heads = shard->heads.count;
    int64_t compressed = latent->query_rank + latent->kv_rank + latent->rope_dim;
    int64_t latents = pt_latent_width(&shard->job.model, latent);
    int64_t expanded = heads * (latent->nope_dim + latent->value_dim);
    gqa_buffers(shard, layer, b);
    b[PT_QKV].lifetime = PT_CHEAP; /* in DeepSeek-V3, 31 times the latents that it comes from */
    b[PT_COMPRESSED] = (struct pt_buffer_spec){PT_SAVED, type, own, compressed};
    b[PT_D_COMPRESSED] = (struct pt_buffer_spec){PT_DEFERRED, type, own, compressed};
    b[PT_LATENT_STATS] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, own, 4};
    b[PT_LATENTS] = (struct pt_buffer_spec){PT_SAVED, type, tokens, latents};
    b[PT_D_LATENTS] = (struct pt_buffer_spec){PT_SCRATCH, type, tokens, latents};
    b[PT_EXPANDED] = (struct pt_buffer_spec){PT_SCRATCH, type, tokens, expanded};
    b[PT_D_EXPANDED] = (struct pt_buffer_spec){PT_DEFERRED, type, tokens, expanded};
    b[PT_HEAD_ROWS] = (struct pt_buffer_spec){PT_CONSTANT, PT_INT32, tokens, heads};
}

/* Keys and values go round the ring in both passes. Their gradients go all the way, in fp32. */
static int64_t ring_bytes(const struct pt_shard *shard, const struct pt_attention_spec *attention,
                          struct pt_passes passes)
{
    int64_t cp = shard->job.degrees.cp, turns = passes.forward + passes.input_gradient;
    int64_t kv = (int64_t)shard->tokens * shard->kv_heads.count *
                 (attention->head_dim + pt_value_dim(attention));
    int64_t gradients = passes.input_gradient && cp > 1 ? cp * kv * pt_dtype_size(PT_FP32) : 0;
    return turns * (cp - 1) * kv * pt_dtype_size(shard->job.dtype) + gradients;
}

static void gqa_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    sent[PT_TP] = pt_block_bytes(shard, passes);
    if (layer->attention.qk_norm == PT_QK_NORM_ALL_HEADS)
        sent[PT_TP] += (passes.forward + passes.input_gradient) *
                       pt_all_reduce_bytes(2 * (int64_t)shard->tokens, shard->job.degrees.tp);
    sent[PT_CP] = ring_bytes(shard, &layer->attention, passes);
}

/* Forward gathers the latents and scatters y. Backward gathers dy, and scatters the latents'. */
static void mla_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    const struct pt_model *model = &shard->job.model;
    int64_t stream = pt_token_gather_bytes(shard);
    int64_t latents = stream / model->hidden * pt_latent_width(model, &layer->attention.latent);
    sent[PT_TP] = (passes.forward + passes.input_gradient) * latents +
                  (passes.forward + (passes.input_gradient || passes.weight_gradient)) * stream;
    sent[PT_CP] = ring_bytes(shard, &layer->attention, passes);
}

const struct pt_module pt_gqa_module = {gqa_parameters, flops, gqa_buffers, gqa_bytes};
const struct pt_module pt_mla_module = {mla_parameters, flops, mla_buffers, mla_bytes};
