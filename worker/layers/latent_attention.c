/*
 * Multi-head latent attention (MLA), as in DeepSeek-V2. Each tensor rank compresses its own tokens
 * into latents. The ranks gather those, which are far narrower than the hidden state, and each
 * expands them into its own heads.
 */
#include <stdlib.h>

#include "worker/layers/attention.h"

/* DeepSeek's code and transformers both leave these two norms at this, whatever the config says. */
static const float LATENT_EPSILON = 1e-6F;

/* The parts of a row of PT_COMPRESSED or PT_LATENTS. One rotary key serves all heads. */
enum part { QUERY, KV, ROTARY_KEY };

static struct pt_tensor part_of(const struct pt_pass *pass, struct pt_tensor latents,
                                enum part part)
{
    const struct pt_latent_spec *latent = &pass->spec->attention.latent;
    int64_t key = latents.cols - latent->rope_dim, kv = key - latent->kv_rank;
    const int64_t starts[] = {0, kv, key, latents.cols};
    return pt_cols(latents, starts[part], starts[part + 1] - starts[part]);
}

static struct pt_tensor own_rows(const struct pt_pass *pass, int buffer)
{
    struct pt_span own = pass->shard->own_tokens;
    return pt_rows(pass->buffer[buffer], own.first, own.count);
}

/* One after another and each dense, so that a head can be seen as a row. */
static struct pt_qkv split(const struct pt_pass *pass, int buffer)
{
    const struct pt_attention_spec *attention = &pass->spec->attention;
    struct pt_tensor all = pass->buffer[buffer], flat = pt_reshape(all, 1, pt_tensor_count(all));
    int64_t qk = (int64_t)pass->shard->heads.count * attention->head_dim, size = all.rows * qk;
    return (struct pt_qkv){pt_reshape(flat, all.rows, qk),
                           pt_reshape(pt_cols(flat, size, 0), all.rows, qk),
                           pt_reshape(pt_cols(flat, 2 * size, 0), all.rows, all.cols - 2 * qk)};
}

/* Some elements of each of x's heads, with a row for each head of each token. */
static struct pt_tensor of_heads(const struct pt_pass *pass, struct pt_tensor x, int first,
                                 int count)
{
    int heads = pass->shard->heads.count;
    return pt_cols(pt_reshape(x, x.rows * heads, x.cols / heads), first, count);
}

static int prepare(const struct pt_pass *pass, struct pt_error *error)
{
    struct pt_tensor rows = pass->buffer[PT_HEAD_ROWS];
    int32_t *values = malloc(pt_tensor_bytes(rows));
    if (!values)
        return pt_out_of_memory(error);
    for (int32_t i = 0; i < pt_tensor_count(rows); i++)
        values[i] = i;
    pt_engine_upload(pass->engine, rows, values);
    free(values);
    return pt_rope_prepare(pass, error);
}

/* Without a query_rank, the query's latent is the block's input itself. */
static void compress(const struct pt_pass *pass)
{
    struct pt_tensor x = pt_branch_enter(pass), compressed = pass->buffer[PT_COMPRESSED];
    struct pt_tensor own = own_rows(pass, PT_LATENTS), all = pass->buffer[PT_LATENTS];
    pt_linear_forward(pass, &pass->linear[PT_COMPRESSION], compressed, x, false);
    for (enum part part = QUERY; part <= KV; part++) {
        struct pt_norm norm = {
            .epsilon = LATENT_EPSILON,
            .out = part_of(pass, own, part),
            .x = part_of(pass, compressed, part),
            .stats = pt_cols(pass->buffer[PT_LATENT_STATS], 2 * (int64_t)part, 2),
            .weight = pass->linear[PT_LATENT_NORMS + part].weight,
        };
        if (norm.x.cols)
            pass->ops->norm(pass->device, &norm);
        else
            pass->ops->copy(pass->device, norm.out, x);
    }
    pass->ops->copy(pass->device, part_of(pass, own, ROTARY_KEY),
                    part_of(pass, compressed, ROTARY_KEY));
    pt_wait(pass->engine, pt_all_gather(&pass->mesh->tensor, all, own));
    pt_rope_rotate(pass, part_of(pass, all, ROTARY_KEY), 0, 0, false);
}

/* From the gradient of this rank's own latents to that of the block's input. */
static void compress_backward(const struct pt_pass *pass)
{
    struct pt_tensor dlatents = own_rows(pass, PT_D_LATENTS),
                     dcompressed = pass->buffer[PT_D_COMPRESSED];
    struct pt_tensor dx = pass->shared[PT_BRANCH];
    for (enum part part = QUERY; part <= KV; part++) {
        struct pt_norm_backward norm = {
            .dx = part_of(pass, dcompressed, part),
            .dout = part_of(pass, dlatents, part),
            .x = part_of(pass, pass->buffer[PT_COMPRESSED], part),
            .stats = pt_cols(pass->buffer[PT_LATENT_STATS], 2 * (int64_t)part, 2),
            .weight = pass->linear[PT_LATENT_NORMS + part].weight,
            .dweight = pass->linear[PT_LATENT_NORMS + part].dweight,
        };
        if (norm.x.cols)
            pass->ops->norm_backward(pass->device, &norm);
        else
            pass->ops->copy(pass->device, dx, norm.dout);
    }
    pass->ops->copy(pass->device, part_of(pass, dcompressed, ROTARY_KEY),
                    part_of(pass, dlatents, ROTARY_KEY));
    pt_linear_backward_input(pass, &pass->linear[PT_COMPRESSION], dx, dcompressed,
                             !pass->spec->attention.latent.query_rank);
    pt_branch_enter_backward(pass);
}

/*
 * Between `expanded`, where each head's key stands beside its value, and the keys and values apart.
 * Forward gives each head the token's rotary key, and backward adds up their gradients.
 */
static void rearrange(const struct pt_pass *pass, struct pt_qkv apart, struct pt_tensor expanded,
                      struct pt_tensor latents, bool backward)
{
    const struct pt_latent_spec *latent = &pass->spec->attention.latent;
    int nope = latent->nope_dim, value = latent->value_dim;
    const struct pt_tensor pairs[][2] = {
        {of_heads(pass, apart.k, 0, nope), of_heads(pass, expanded, 0, nope)},
        {of_heads(pass, apart.v, 0, value), of_heads(pass, expanded, nope, value)},
    };
    for (int i = 0; i < 2; i++)
        pass->ops->copy(pass->device, pairs[i][backward], pairs[i][!backward]);
    struct pt_dispatch rotary = {.tokens = part_of(pass, latents, ROTARY_KEY),
                                 .copies = of_heads(pass, apart.k, nope, latent->rope_dim),
                                 .slots = pass->buffer[PT_HEAD_ROWS]};
    (backward ? pass->ops->combine : pass->ops->scatter)(pass->device, &rotary);
}

static void rotate_queries(const struct pt_pass *pass, struct pt_tensor q, bool backward)
{
    const struct pt_attention_spec *attention = &pass->spec->attention;
    pt_rope_rotate(pass, q, attention->head_dim, attention->latent.nope_dim, backward);
}

static void expand(const struct pt_pass *pass)
{
    struct pt_tensor latents = pass->buffer[PT_LATENTS], expanded = pass->buffer[PT_EXPANDED];
    struct pt_qkv qkv = split(pass, PT_QKV);
    pt_linear_forward(pass, &pass->linear[PT_QUERY_UP], qkv.q, part_of(pass, latents, QUERY),
                      false);
    rotate_queries(pass, qkv.q, false);
    pt_linear_forward(pass, &pass->linear[PT_KV_UP], expanded, part_of(pass, latents, KV), false);
    rearrange(pass, qkv, expanded, latents, false);
}

/* Leaves this rank's heads' part of the gradient of all tokens' latents. */
static void expand_backward(const struct pt_pass *pass)
{
    struct pt_tensor dlatents = pass->buffer[PT_D_LATENTS], dexpanded = pass->buffer[PT_D_EXPANDED];
    struct pt_qkv d = split(pass, PT_D_QKV);
    rearrange(pass, d, dexpanded, dlatents, true);
    pt_rope_rotate(pass, part_of(pass, dlatents, ROTARY_KEY), 0, 0, true);
    pt_linear_backward_input(pass, &pass->linear[PT_KV_UP], part_of(pass, dlatents, KV), dexpanded,
                             false);
    rotate_queries(pass, d.q, true);
    pt_linear_backward_input(pass, &pass->linear[PT_QUERY_UP], part_of(pass, dlatents, QUERY), d.q,
                             false);
}

/* Only its row-parallel half. */
static struct pt_block block_of(const struct pt_pass *pass)
{
    return (struct pt_block){.row = PT_PROJECTION,
                             .inner = pass->buffer[PT_ATTENDED],
                             .dinner = pass->buffer[PT_D_ATTENDED],
                             .reordered = pass->buffer[PT_REORDERED]};
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass, split(pass, PT_QKV), split(pass, PT_D_QKV));
    compress(pass);
    expand(pass);
    pt_ring_forward(&ring);
    pt_block_forward_end(pass, &block);
    return 0;
}

/* The weight gradients that tensor ranks divide. */
static void head_weights(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_tensor latents = pass->buffer[PT_LATENTS];
    pt_block_row_weights(pass, &block);
    pt_linear_backward_weights(pass, &pass->linear[PT_QUERY_UP], split(pass, PT_D_QKV).q,
                               part_of(pass, latents, QUERY));
    pt_linear_backward_weights(pass, &pass->linear[PT_KV_UP], pass->buffer[PT_D_EXPANDED],
                               part_of(pass, latents, KV));
}

static void compression_weights(const struct pt_pass *pass)
{
    if (pass->prefetches)
        pt_prefetch_gradient(pass->tp, pass->dinput, pass->prefetches);
    pt_linear_backward_weights(pass, &pass->linear[PT_COMPRESSION], pass->buffer[PT_D_COMPRESSED],
                               pt_branch_input(pass));
}

static void backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    struct pt_ring ring = pt_attention_ring(pass, split(pass, PT_QKV), split(pass, PT_D_QKV));
    if (pt_pass_selective(pass))
        expand(pass);
    pt_block_backward_begin(pass, &block);
    pt_ring_backward(&ring);
    expand_backward(pass);
    struct pt_event reduced = pt_reduce_scatter(&pass->mesh->tensor, own_rows(pass, PT_D_LATENTS),
                                                pass->buffer[PT_D_LATENTS]);
    if (pass->does.weight_gradient)
        head_weights(pass);
    pt_wait(pass->engine, reduced);
    compress_backward(pass);
    if (pass->does.weight_gradient)
        compression_weights(pass);
}

static void backward_weights(const struct pt_pass *pass)
{
    pt_start_gathering_gradient(pass->tp, pt_branch_gradient(pass), 1);
    pt_wait(pass->engine, pass->tp->latest[0]);
    head_weights(pass);
    compression_weights(pass);
}

const struct pt_module_code pt_mla_code = {prepare, forward, backward, backward_weights};
