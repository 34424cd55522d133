#include "planner/cost/terms.h"

#include <math.h>

#include "common/arithmetic.h"

static struct pt_attention_widths plain_widths(const struct pt_model *model, int tp)
{
    double heads = ceil((double)model->heads / tp), queries = heads * model->head_dim;
    double keys = ceil((double)model->kv_heads / tp) * model->head_dim;
    return (struct pt_attention_widths){
        .heads = heads,
        .queries = queries,
        .keys = keys,
        .values = keys,
        .attended = queries,
        .products = {{model->hidden, queries + 2 * keys}, {queries, model->hidden}},
        .product_count = 2,
    };
}

/* Every tensor rank projects down to the latents, and then up to its own heads. */
static struct pt_attention_widths latent_widths(const struct pt_model *model, int tp)
{
    const struct pt_latent_attention *latent = &model->latent;
    double heads = ceil((double)model->heads / tp), values = heads * latent->value_size;
    double queries = heads * (latent->plain_size + latent->rotary_size);
    return (struct pt_attention_widths){
        .heads = heads,
        .queries = queries,
        .keys = queries,
        .values = values,
        .attended = values,
        .products = {{model->hidden, latent->query_rank + latent->kv_rank + latent->rotary_size},
                     {latent->query_rank ? latent->query_rank : model->hidden, queries},
                     {latent->kv_rank, heads * latent->plain_size + values},
                     {values, model->hidden}},
        .product_count = 4,
    };
}

static struct pt_holding layer_holding(const struct pt_terms *terms)
{
    const struct pt_model *model = terms->model;
    double for_width = (model->gated ? 3.0 : 2.0) * model->hidden, dense = 2.0 * model->hidden;
    for (int i = 0; i < terms->attention.product_count; i++)
        dense += terms->attention.products[i].inputs * terms->attention.products[i].outputs;
    dense += (1 - terms->sparse) * for_width * terms->mlp_width;
    dense +=
        terms->sparse * (for_width * terms->shared_width + (double)model->experts * model->hidden);
    return (struct pt_holding){dense, terms->sparse * for_width * terms->expert_width *
                                          model->experts / terms->by.ep};
}

static void choose_strategy(struct pt_terms *terms)
{
    const struct pt_spec *spec = terms->job->spec;
    const struct pt_habits *habits = terms->habits;
    bool pipelined = terms->by.pp > 1;
    terms->etp = pt_spec_etp(spec);
    terms->zero = spec->zero < 0 ? 1 : spec->zero;
    terms->resharded = terms->zero >= 2 && !(pipelined && habits->pipeline_unshards);
    terms->vpp = pipelined ? pt_spec_vpp(spec) : 1;
    terms->schedule = pipelined ? pt_spec_schedule(spec) : PT_SCHEDULE_1F1B;
    terms->recompute = spec->recompute ? spec->recompute : PT_RECOMPUTE_NONE;

    bool wide = terms->job->precision == PT_PRECISION_32;
    terms->element = wide ? 4 : 2;
    terms->gradient = habits->gradient_bytes;
    terms->wire = terms->zero >= 2 ? habits->sharded_wire_bytes : habits->wire_bytes;
    if (wide || terms->job->loss_scaling)
        terms->gradient = terms->wire = terms->element;
}

struct pt_terms pt_terms_of(const struct pt_cost_job *job)
{
    const struct pt_model *model = job->model;
    const struct pt_spec *spec = job->spec;
    struct pt_terms terms = {
        .job = job, .model = model, .habits = job->software->habits, .by = spec->degrees};
    choose_strategy(&terms);

    int64_t mbs = spec->mbs ? spec->mbs : 1;
    double tp = terms.by.tp;
    terms.micro_batches = (int)pt_ceil_div(spec->batch, mbs * terms.by.dp);
    terms.layers = model->layers + model->prediction_layers;
    terms.sparse = model->experts ? 1 - (double)model->dense_layers / terms.layers : 0;
    terms.seq = spec->seq;
    terms.tokens = (double)mbs * terms.seq / terms.by.cp;
    terms.own_tokens = job->whole_sequences ? terms.tokens : terms.tokens / tp;
    terms.routed_tokens = terms.tokens / tp * model->top_k * terms.etp;
    terms.attention = (model->latent.kv_rank ? latent_widths : plain_widths)(model, terms.by.tp);
    terms.mlp_width = ceil((model->experts ? model->dense_ffn : model->ffn) / tp);
    terms.shared_width = ceil((double)model->shared_experts * model->ffn / tp);
    terms.expert_width = ceil((double)model->ffn / terms.etp);
    terms.vocabulary = ceil(model->vocabulary / tp);
    terms.layer = layer_holding(&terms);
    return terms;
}

struct pt_holding pt_stage_holding(const struct pt_terms *terms, const struct pt_stage_share *stage)
{
    const struct pt_model *model = terms->model;
    int tables = stage->embedding + (stage->head && !(stage->embedding && model->tied));
    double rows = tables * terms->vocabulary;
    if (stage->embedding && model->learned_positions)
        rows += model->positions;
    return (struct pt_holding){stage->layers * terms->layer.dense + rows * model->hidden,
                               stage->layers * terms->layer.experts};
}
