/* Whether a model fits itself, the worker, another model, and a layout. */
#include "model/config_tables.h"

#include "common/arithmetic.h"
#include "common/text.h"

/* Far beyond any real model, and low enough that no count of bytes overflows 64 bits. */
#define MAX_PARAMETERS 1e15

/* In all layers together. Each takes a few entries in a rank's table of parameters. */
enum { MAX_ALL_EXPERTS = 1 << 20 };

/* At least the layers' matrices, in a type that cannot overflow. */
static double bound_parameters(const struct pt_model *model)
{
    const struct pt_latent_attention *latent = &model->latent;
    double mlp = (double)model->ffn * (double)pt_max(model->experts + model->shared_experts, 1);
    double attention =
        (double)(model->head_dim + latent->value_size) * (model->heads + model->kv_heads);
    double ranks = latent->query_rank + latent->kv_rank;
    double layer =
        model->hidden * ((model->gated ? 3 : 2) * (mlp + model->dense_ffn) + 2 * attention) +
        ranks * (model->hidden + attention);
    return layer * (model->layers + model->prediction_layers);
}

int pt_model_check_size(const struct pt_model *model, struct pt_error *error)
{
    if ((int64_t)model->heads * model->head_dim > PT_MAX_WIDTH)
        return pt_refuse(error,
                         "%d heads of size %d are wider than the limit, %d; " PT_CHECK_CONFIG,
                         model->heads, model->head_dim, PT_MAX_WIDTH);
    if ((int64_t)model->layers * model->experts > MAX_ALL_EXPERTS)
        return pt_refuse(error,
                         "%d layers of %d experts are over the limit of %d in all; check the sizes "
                         "for a typing error",
                         model->layers, model->experts, MAX_ALL_EXPERTS);
    if (bound_parameters(model) > MAX_PARAMETERS)
        return pt_refuse(error,
                         "the layers hold %.1e parameters, over the limit of %.0e; check "
                         "the sizes for a typing error",
                         bound_parameters(model), MAX_PARAMETERS);
    return 0;
}

int pt_model_check_shape(const struct pt_model *model, struct pt_error *error)
{
    if (model->heads % model->kv_heads)
        return pt_refuse(
            error,
            "num_key_value_heads (%d) does not divide the %d attention heads; " PT_CHECK_CONFIG,
            model->kv_heads, model->heads);
    if (model->rope.theta > 0 && model->head_dim % 2)
        return pt_refuse(error, "the head size is %d, but RoPE turns pairs; " PT_CHECK_CONFIG,
                         model->head_dim);
    if (model->top_k > model->experts)
        return pt_refuse(error, "num_experts_per_tok is %d, with only %d experts; " PT_CHECK_CONFIG,
                         model->top_k, model->experts);
    return pt_model_check_size(model, error);
}

int pt_model_check_trainable(const struct pt_model *model, struct pt_error *error)
{
    const struct {
        int present;
        const char *name;
    } parts[] = {
        {model->latent.kv_rank, "latent attention (kv_lora_rank)"},
        {model->shared_experts, "shared experts (n_shared_experts)"},
        {model->dense_layers, "layers without experts (mlp_only_layers, decoder_sparse_step)"},
        {model->prediction_layers, "multi-token prediction (num_nextn_predict_layers)"},
    };
    for (int i = 0; i < PT_COUNT(parts); i++)
        if (parts[i].present)
            return pt_refuse(error,
                             "this %s model has %s, which pentad-train does not implement; plan "
                             "and train it with another stack, such as stack=megatron",
                             pt_family_name(model->family), parts[i].name);
    return *model->obstacle ? pt_refuse(error, "%s", model->obstacle) : 0;
}

int pt_model_compare(const struct pt_model *a, const struct pt_model *b, struct pt_error *error)
{
    if (a->family != b->family)
        return pt_refuse(error, "the models differ in model_type (%s and %s); give the same model",
                         pt_family_name(a->family), pt_family_name(b->family));
    const struct {
        const char *name;
        int a, b;
    } fields[] = {
        {"layers", a->layers, b->layers},
        {"hidden size", a->hidden, b->hidden},
        {"vocabulary", a->vocabulary, b->vocabulary},
        {"attention heads", a->heads, b->heads},
        {"key-value heads", a->kv_heads, b->kv_heads},
        {"head size", a->head_dim, b->head_dim},
        {"MLP width", a->ffn, b->ffn},
        {"experts", a->experts, b->experts},
        {"experts per token", a->top_k, b->top_k},
        /* With RoPE, the number of positions shapes no tensor. */
        {"positions", a->learned_positions ? a->positions : 0,
         b->learned_positions ? b->positions : 0},
        {"attention_bias", a->attention_bias, b->attention_bias},
        {"the bias after attention", a->projection_bias, b->projection_bias},
        {"norms on heads", a->head_norm, b->head_norm},
        {"mlp_bias", a->mlp_bias, b->mlp_bias},
        {"tie_word_embeddings", a->tied, b->tied},
        {"norm_topk_prob", !a->raw_gates, !b->raw_gates},
        {"shared experts", a->shared_experts, b->shared_experts},
        {"layers without experts", a->dense_layers, b->dense_layers},
        {"intermediate_size", a->dense_ffn, b->dense_ffn},
        {"prediction layers", a->prediction_layers, b->prediction_layers},
        {"q_lora_rank", a->latent.query_rank, b->latent.query_rank},
        {"kv_lora_rank", a->latent.kv_rank, b->latent.kv_rank},
        {"qk_rope_head_dim", a->latent.rotary_size, b->latent.rotary_size},
        {"v_head_dim", a->latent.value_size, b->latent.value_size},
    };
    for (int i = 0; i < PT_COUNT(fields); i++)
        if (fields[i].a != fields[i].b)
            return pt_refuse(error, "the models differ in %s (%d and %d); give the same model",
                             fields[i].name, fields[i].a, fields[i].b);
    return 0;
}

static bool fits_tp(const struct pt_model *model, int tp)
{
    return model->heads % tp == 0 && (model->kv_heads % tp == 0 || tp % model->kv_heads == 0);
}

static int refuse_tp(const struct pt_model *model, int tp, struct pt_error *error)
{
    int fitting[12], count = 0;
    for (int i = 1; i <= model->heads && count < PT_COUNT(fitting); i++)
        if (fits_tp(model, i))
            fitting[count++] = i;
    char choices[128];
    pt_format_choices(choices, sizeof choices, fitting, count);
    if (model->heads % tp)
        return pt_refuse(error, "tp=%d does not divide the model's %d attention heads; use %s", tp,
                         model->heads, choices);
    return pt_refuse(error,
                     "tp=%d is neither a divisor nor a multiple of the model's %d key-value "
                     "heads; use %s",
                     tp, model->kv_heads, choices);
}

int pt_model_check_degrees(const struct pt_model *model, const struct pt_degrees *degrees,
                           struct pt_error *error)
{
    char choices[128];
    if (!fits_tp(model, degrees->tp))
        return refuse_tp(model, degrees->tp, error);
    if (degrees->pp > model->layers)
        return pt_refuse(error, "pp=%d is more than the model's %d layers; use at most %d",
                         degrees->pp, model->layers, model->layers);
    if (!model->experts && degrees->ep > 1)
        return pt_refuse(error, "ep=%d needs experts, and this %s model has none; leave ep out",
                         degrees->ep, pt_family_name(model->family));
    if (model->experts % degrees->ep)
        return pt_refuse(error, "ep=%d does not divide the model's %d experts; use %s", degrees->ep,
                         model->experts,
                         pt_format_divisors(choices, sizeof choices, model->experts));
    return 0;
}
