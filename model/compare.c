/* Whether two models have one shape, and what they then compute differently. */
#include "model/family.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

static int compare_layer(const struct pt_model *model_a, const struct pt_model *model_b, int layer,
                         struct pt_error *error)
{
    const struct pt_layer_spec *a = pt_model_layer(model_a, layer);
    const struct pt_layer_spec *b = pt_model_layer(model_b, layer);
    const struct {
        const char *name;
        int a, b;
    } fields[] = {
        {"layers", model_a->layers, model_b->layers},
        {"hidden size", model_a->hidden, model_b->hidden},
        {"vocabulary", model_a->vocabulary, model_b->vocabulary},
        {"attention heads", a->attention.heads, b->attention.heads},
        {"key-value heads", a->attention.kv_heads, b->attention.kv_heads},
        {"head size", a->attention.head_dim, b->attention.head_dim},
        {"MLP width", a->mlp.width, b->mlp.width},
        {"experts", a->mlp.experts, b->mlp.experts},
        {"experts per token", a->mlp.top_k, b->mlp.top_k},
        /* With RoPE, the number of positions shapes no tensor. */
        {"positions", model_a->learned_positions ? model_a->positions : 0,
         model_b->learned_positions ? model_b->positions : 0},
        {"attention_bias", a->attention.qkv_bias, b->attention.qkv_bias},
        {"mlp_bias", a->mlp.bias, b->mlp.bias},
        {"tie_word_embeddings", model_a->tied, model_b->tied},
        {"norm_topk_prob", !a->mlp.raw_gates, !b->mlp.raw_gates},
        {"shared experts", a->mlp.shared_experts, b->mlp.shared_experts},
        {"use_qk_norm", a->attention.qk_norm, b->attention.qk_norm},
        {"q_lora_rank", a->attention.latent.query_rank, b->attention.latent.query_rank},
        {"kv_lora_rank", a->attention.latent.kv_rank, b->attention.latent.kv_rank},
        {"qk_rope_head_dim", a->attention.latent.rope_dim, b->attention.latent.rope_dim},
        {"v_head_dim", a->attention.latent.value_dim, b->attention.latent.value_dim},
    };
    for (int i = 0; i < PT_COUNT(fields); i++)
        if (fields[i].a != fields[i].b)
            return pt_refuse(error, "the models differ in %s (%d and %d); give the same model",
                             fields[i].name, fields[i].a, fields[i].b);
    return 0;
}

int pt_model_compare(const struct pt_model *a, const struct pt_model *b, struct pt_error *error)
{
    /* Kimi K2 is exported as the DeepSeek-V3 that it is. */
    if (a->family != b->family &&
        (!a->family || !b->family ||
         strcmp(pt_family_of(a)->architecture, pt_family_of(b)->architecture) != 0))
        return pt_refuse(error, "the models differ in model_type (%s and %s); give the same model",
                         pt_model_type(a), pt_model_type(b));
    if (a->lora.rank != b->lora.rank)
        return pt_refuse(error,
                         "the models differ in the rank of --lora (%d and %d); give the same, or "
                         "another --checkpoint",
                         a->lora.rank, b->lora.rank);
    if (a->lora.alpha != b->lora.alpha || a->lora.targets != b->lora.targets)
        return pt_refuse(error,
                         "the models differ in %s; leave it out, or give another --checkpoint",
                         a->lora.alpha != b->lora.alpha ? "--lora-alpha" : "--lora-targets");
    for (int layer = 0; layer < a->layers; layer++)
        if (compare_layer(a, b, layer, error))
            return -1;
    return 0;
}

struct list {
    char *text;
    size_t size;
    int count;
};

static void add(struct list *list, const char *key, const char *then, const char *now)
{
    pt_append(list->text, list->size, "%s%s (%s then, %s now)", list->count++ ? ", " : "", key,
              then, now);
}

static void compare_numbers(struct list *list, const char *key, double then, double now)
{
    char texts[2][32];
    snprintf(texts[0], sizeof texts[0], "%.15g", then);
    snprintf(texts[1], sizeof texts[1], "%.15g", now);
    if (then != now)
        add(list, key, texts[0], texts[1]);
}

struct number {
    const char *key;
    double then, now;
};

static void compare_all(struct list *list, const struct number *numbers, int count)
{
    for (int i = 0; i < count; i++)
        compare_numbers(list, numbers[i].key, numbers[i].then, numbers[i].now);
}

static void compare_rope(struct list *list, const struct pt_rope_spec *then,
                         const struct pt_rope_spec *now)
{
    const struct number always[] = {
        {"rope_theta", then->theta, now->theta},
        {"the elements that partial_rotary_factor turns", then->dim, now->dim},
        {"rope_interleave", then->interleaved, now->interleaved},
    };
    const struct number of_the_type[] = {
        {"RoPE's factor", then->factor, now->factor},
        {"low_freq_factor", then->low_frequency_factor, now->low_frequency_factor},
        {"high_freq_factor", then->high_frequency_factor, now->high_frequency_factor},
        {"original_max_position_embeddings", then->original_positions, now->original_positions},
        {"attention_factor", then->amplitude, now->amplitude},
        {"beta_fast", then->beta_fast, now->beta_fast},
        {"beta_slow", then->beta_slow, now->beta_slow},
        {"truncate", !then->unrounded, !now->unrounded},
    };
    compare_all(list, always, PT_COUNT(always));
    if (then->type != now->type)
        add(list, "rope_type", pt_rope_type_name(then->type), pt_rope_type_name(now->type));
    else
        compare_all(list, of_the_type, PT_COUNT(of_the_type));
}

/* The first layer whose RoPE differs, or else the first of LongRoPE's factors that does. */
static void compare_ropes(struct list *list, const struct pt_model *then,
                          const struct pt_model *now)
{
    for (int layer = 0; layer < then->layers && !list->count; layer++)
        compare_rope(list, &pt_model_layer(then, layer)->attention.rope,
                     &pt_model_layer(now, layer)->attention.rope);
    for (int i = 0; i < PT_MAX_ROPE_PAIRS && !list->count; i++) {
        compare_numbers(list, "short_factor", then->short_divisors[i], now->short_divisors[i]);
        compare_numbers(list, "long_factor", then->long_divisors[i], now->long_divisors[i]);
    }
}

static void compare_windows(struct list *list, const struct pt_model *then,
                            const struct pt_model *now)
{
    char text[32];
    int was = then->specs[0].attention.window, is = now->specs[0].attention.window;
    if (!was != !is) {
        snprintf(text, sizeof text, "%d", was + is);
        add(list, "sliding_window", was ? text : "none", is ? text : "none");
        return;
    }
    compare_numbers(list, "sliding_window", was, is);
    for (int layer = 0; layer < then->layers; layer++) {
        bool before = pt_model_layer(then, layer)->attention.window;
        bool after = pt_model_layer(now, layer)->attention.window;
        if (before != after) {
            snprintf(text, sizeof text, "layer_types[%d]", layer);
            add(list, text, before ? "sliding" : "full", after ? "sliding" : "full");
            return;
        }
    }
}

int pt_model_differences(const struct pt_model *then, const struct pt_model *now, char *text,
                         size_t size)
{
    struct list list = {text, size, 0};
    const struct pt_layer_spec *was = &then->specs[0], *is = &now->specs[0];
    *text = '\0';
    static const char *const activations[] = {"silu", "gelu_pytorch_tanh", "gelu", "clamped"};
    const struct number numbers[] = {
        {then->layer_norm ? "layer_norm_epsilon" : "rms_norm_eps", then->norm_epsilon,
         now->norm_epsilon},
        {"embedding_multiplier", then->embedding_multiplier, now->embedding_multiplier},
        {"the scale of attention's scores", was->attention.scale, is->attention.scale},
        {"residual_multiplier", was->residual_multiplier, is->residual_multiplier},
        {"logits_scaling", then->logit_divisor, now->logit_divisor},
        {"attention's dropout", was->attention.dropout, is->attention.dropout},
        {"embd_pdrop", then->embedding_dropout, now->embedding_dropout},
        {"resid_pdrop", was->residual_dropout, is->residual_dropout},
        {"swiglu_alpha", was->mlp.activation.alpha, is->mlp.activation.alpha},
        {"swiglu_limit", was->mlp.activation.limit, is->mlp.activation.limit},
        {"routed_scaling_factor", was->mlp.router.scale, is->mlp.router.scale},
        {"n_group", was->mlp.router.groups, is->mlp.router.groups},
        {"topk_group", was->mlp.router.top_groups, is->mlp.router.top_groups},
    };
    compare_ropes(&list, then, now);
    compare_all(&list, numbers, PT_COUNT(numbers));
    if (was->mlp.activation.kind != is->mlp.activation.kind)
        add(&list, "the activation", activations[was->mlp.activation.kind],
            activations[is->mlp.activation.kind]);
    compare_windows(&list, then, now);
    if (!was->mlp.experts)
        return list.count;
    compare_numbers(&list, "num_experts_per_tok", was->mlp.top_k, is->mlp.top_k);
    if (was->mlp.raw_gates != is->mlp.raw_gates)
        add(&list, "norm_topk_prob", was->mlp.raw_gates ? "false" : "true",
            is->mlp.raw_gates ? "false" : "true");
    compare_numbers(&list, "router_aux_loss_coef", then->balance_weight, now->balance_weight);
    return list.count;
}
