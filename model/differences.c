/* What two models of one shape compute differently. */
#include "model/model.h"

#include "common/text.h"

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

static void compare_rope(struct list *list, const struct pt_rope_config *then,
                         const struct pt_rope_config *now)
{
    compare_numbers(list, "rope_theta", then->theta, now->theta);
    if (then->type != now->type) {
        add(list, "rope_type", pt_rope_type_name(then->type), pt_rope_type_name(now->type));
        return;
    }
    compare_numbers(list, "RoPE's factor", then->factor, now->factor);
    compare_numbers(list, "low_freq_factor", then->low_frequency_factor, now->low_frequency_factor);
    compare_numbers(list, "high_freq_factor", then->high_frequency_factor,
                    now->high_frequency_factor);
    compare_numbers(list, "original_max_position_embeddings", then->original_positions,
                    now->original_positions);
}

static void compare_windows(struct list *list, const struct pt_model *then,
                            const struct pt_model *now)
{
    char text[32];
    if (!then->window != !now->window) {
        snprintf(text, sizeof text, "%d", then->window + now->window);
        add(list, "sliding_window", then->window ? text : "none", now->window ? text : "none");
        return;
    }
    compare_numbers(list, "sliding_window", then->window, now->window);
    for (int layer = 0; layer < then->layers; layer++) {
        bool before = pt_model_window(then, layer), after = pt_model_window(now, layer);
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
    *text = '\0';
    compare_rope(&list, &then->rope, &now->rope);
    compare_numbers(&list, then->layer_norm ? "layer_norm_epsilon" : "rms_norm_eps",
                    then->norm_epsilon, now->norm_epsilon);
    compare_windows(&list, then, now);
    if (!then->experts)
        return list.count;
    compare_numbers(&list, "num_experts_per_tok", then->top_k, now->top_k);
    if (then->raw_gates != now->raw_gates)
        add(&list, "norm_topk_prob", then->raw_gates ? "false" : "true",
            now->raw_gates ? "false" : "true");
    compare_numbers(&list, "router_aux_loss_coef", then->balance_weight, now->balance_weight);
    return list.count;
}
