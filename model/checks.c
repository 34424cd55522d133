/* Whether a model fits the limits, the worker, and a layout. */
#include "model/family.h"

#include <math.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "model/tensors.h"

/* Far beyond any real model, and low enough that no count of bytes overflows 64 bits. */
#define MAX_PARAMETERS 1e15

/* In all layers together. Each takes a few entries in a rank's table of parameters. */
enum { MAX_ALL_EXPERTS = 1 << 20 };

enum { MAX_ROUTER_GROUPS = 32 }; /* a lane of a warp scores each */

const char *pt_model_type(const struct pt_model *model)
{
    return model->family ? pt_family_of(model)->name : "decoder";
}

int pt_model_check_size(const struct pt_model *model, struct pt_error *error)
{
    const struct pt_attention_spec *attention = &model->specs[0].attention;
    int head = (int)pt_max(attention->head_dim, pt_value_dim(attention));
    if ((int64_t)attention->heads * head > PT_MAX_WIDTH)
        return pt_refuse(error,
                         "%d heads of size %d are wider than the limit, %d; " PT_CHECK_CONFIG,
                         attention->heads, head, PT_MAX_WIDTH);
    const struct pt_mlp_spec *mlp = &model->specs[0].mlp;
    if ((int64_t)mlp->shared_experts * mlp->width > PT_MAX_WIDTH)
        return pt_refuse(
            error, "%d shared experts of width %d are wider than the limit, %d; " PT_CHECK_CONFIG,
            mlp->shared_experts, mlp->width, PT_MAX_WIDTH);
    if ((int64_t)model->layers * pt_model_experts(model) > MAX_ALL_EXPERTS)
        return pt_refuse(error,
                         "%d layers of %d experts are over the limit of %d in all; check the sizes "
                         "for a typing error",
                         model->layers, pt_model_experts(model), MAX_ALL_EXPERTS);
    double parameters = pt_model_counts(model, 0).parameters +
                        model->prediction_layers *
                            pt_unit_counts(model, pt_model_distinct_unit(model, 0), 0).parameters;
    if (parameters > MAX_PARAMETERS)
        return pt_refuse(error,
                         "the layers hold %.1e parameters, over the limit of %.0e; check "
                         "the sizes for a typing error",
                         parameters, MAX_PARAMETERS);
    return 0;
}

static int check_groups(const struct pt_mlp_spec *mlp, struct pt_error *error)
{
    const struct pt_router_spec *router = &mlp->router;
    int size = mlp->experts / router->groups;
    if (mlp->experts % router->groups || size < 2 || router->groups > MAX_ROUTER_GROUPS)
        return pt_refuse(error,
                         "n_group (%d) must cut the %d experts into equal groups of two or more, "
                         "and be at most %d; " PT_CHECK_CONFIG,
                         router->groups, mlp->experts, MAX_ROUTER_GROUPS);
    if (router->top_groups > router->groups || router->top_groups * size < mlp->top_k)
        return pt_refuse(error,
                         "topk_group (%d) of %d groups of %d experts cannot give each token its "
                         "%d; " PT_CHECK_CONFIG,
                         router->top_groups, router->groups, size, mlp->top_k);
    return 0;
}

int pt_model_check_trainable(const struct pt_model *model, struct pt_error *error)
{
    const struct pt_layer_spec *usual = &model->specs[0];
    const struct pt_attention_spec *attention = &usual->attention;
    if (*model->unsupported)
        return pt_refuse(error, "%s", model->unsupported);
    if ((float)fmax(model->embedding_dropout, fmax(attention->dropout, usual->residual_dropout)) >=
        1)
        return pt_refuse(error,
                         "a probability of dropout is 1, which leaves nothing; " PT_CHECK_CONFIG);
    if (attention->latent.kv_rank && attention->kv_heads != attention->heads)
        return pt_refuse(error,
                         "num_key_value_heads is %d, but latent attention has keys for each of "
                         "its %d heads; " PT_CHECK_CONFIG,
                         attention->kv_heads, attention->heads);
    return usual->mlp.router.groups > 1 ? check_groups(&usual->mlp, error) : 0;
}

const struct pt_kernel_limits pt_cpu_limits = {"cpu", .alignment = 1, .largest_head = 512};
const struct pt_kernel_limits pt_cuda_limits = {"cuda", .alignment = 8, .largest_head = 256};

int pt_model_check_kernels(const struct pt_model *model, const struct pt_kernel_limits *limits,
                           struct pt_error *error)
{
    /* The cpu backend takes every model that another one does. */
    const char *alternative =
        limits->alignment > 1 ? "--backend cpu, or another stack" : "another stack";
    /* Layers differ only in ways that leave these as they are, or make them 0. */
    const struct pt_attention_spec *attention = &model->specs[0].attention;
    const int heads[] = {attention->head_dim, pt_value_dim(attention)};
    const struct {
        const char *name;
        int size;
    } widths[] = {
        {"hidden size", model->hidden},
        {"rotary part of a head", pt_rope_dim(attention)},
        {"q_lora_rank", attention->latent.query_rank},
        {"kv_lora_rank", attention->latent.kv_rank},
    };
    for (int i = 0; i < PT_COUNT(heads); i++)
        if (heads[i] % limits->alignment || heads[i] > limits->largest_head)
            return pt_refuse(error,
                             "the %s backend handles attention heads of size %d to %d, in steps of "
                             "%d, and this model's are %d; use %s",
                             limits->backend, limits->alignment, limits->largest_head,
                             limits->alignment, heads[i], alternative);
    for (int i = 0; i < PT_COUNT(widths); i++)
        if (widths[i].size % limits->alignment)
            return pt_refuse(error,
                             "the %s backend needs a %s that is a multiple of %d, and this "
                             "model's is %d; use %s",
                             limits->backend, widths[i].name, limits->alignment, widths[i].size,
                             alternative);
    return 0;
}

static bool fits_tp(const struct pt_attention_spec *attention, int tp)
{
    return attention->heads % tp == 0 && attention->delta.key_heads % tp == 0 &&
           (attention->kv_heads % tp == 0 || tp % attention->kv_heads == 0);
}

static int refuse_tp(const struct pt_attention_spec *attention, int tp, struct pt_error *error)
{
    int fitting[12], count = 0;
    for (int i = 1; i <= attention->heads && count < PT_COUNT(fitting); i++)
        if (fits_tp(attention, i))
            fitting[count++] = i;
    char choices[128];
    pt_format_choices(choices, sizeof choices, fitting, count);
    if (attention->heads % tp)
        return pt_refuse(error, "tp=%d does not divide the model's %d attention heads; use %s", tp,
                         attention->heads, choices);
    if (attention->delta.key_heads % tp)
        return pt_refuse(
            error, "tp=%d does not divide the %d key heads of the model's linear attention; use %s",
            tp, attention->delta.key_heads, choices);
    return pt_refuse(error,
                     "tp=%d is neither a divisor nor a multiple of the model's %d key-value "
                     "heads; use %s",
                     tp, attention->kv_heads, choices);
}

int pt_model_check_degrees(const struct pt_model *model, const struct pt_degrees *degrees,
                           struct pt_error *error)
{
    int experts = pt_model_experts(model);
    char choices[128];
    if (!fits_tp(&model->specs[0].attention, degrees->tp))
        return refuse_tp(&model->specs[0].attention, degrees->tp, error);
    if (degrees->pp > model->layers)
        return pt_refuse(error, "pp=%d is more than the model's %d layers; use at most %d",
                         degrees->pp, model->layers, model->layers);
    if (!experts && degrees->ep > 1)
        return pt_refuse(error, "ep=%d needs experts, and this %s model has none; leave ep out",
                         degrees->ep, pt_model_type(model));
    if (experts % degrees->ep)
        return pt_refuse(error, "ep=%d does not divide the model's %d experts; use %s", degrees->ep,
                         experts, pt_format_divisors(choices, sizeof choices, experts));
    return 0;
}
