/* The keys that make some layers differ from the others: sliding windows, and plain MLPs. */
#include "model/config_tables.h"

#include <string.h>

struct switches {
    int window, first_windowed_layer, sparse_step;
    bool windowed;
};

#define AT(field) offsetof(struct switches, field)

/* Leaves NULL for a list that is missing or null. */
static int find_list(const json_t *config, const char *key, const json_t **list,
                     struct pt_error *error)
{
    const json_t *value = json_object_get(config, key);
    *list = json_is_array(value) ? value : NULL;
    if (value && !json_is_null(value) && !*list)
        return pt_refuse(error, "%s is not a list; " PT_CHECK_CONFIG, key);
    return 0;
}

static bool is_type(const json_t *types, int layer, const char *name)
{
    const char *type = json_string_value(json_array_get(types, layer));
    return type && !strcmp(type, name);
}

static int check_layer_types(const json_t *types, int layers, struct pt_error *error)
{
    if (json_array_size(types) != (size_t)layers)
        return pt_refuse(error, "layer_types lists %zu layers of %d; " PT_CHECK_CONFIG,
                         json_array_size(types), layers);
    for (int i = 0; i < layers; i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (!is_type(types, i, "sliding_attention") && !is_type(types, i, "full_attention"))
            return pt_refuse(
                error,
                "layer_types[%d] is \"%.60s\", which is not implemented; " PT_USE_ANOTHER_STACK, i,
                type ? type : "not text");
    }
    return 0;
}

/* `types` may be NULL. A window that no layer has is left at 0. */
static void assign_window(const struct switches *asked, const json_t *types, struct pt_model *model)
{
    const struct pt_family_description *family = pt_family_describe(model->family);
    int first = family->window_rule == PT_WINDOW_LATE ? asked->first_windowed_layer : 0;
    for (int i = 0; asked->window && i < model->layers; i++) {
        if (types && family->layer_types ? is_type(types, i, "sliding_attention") : i >= first)
            model->window = asked->window;
        else
            model->full_attention[i / 8] |= (uint8_t)(1 << i % 8);
    }
}

static int read_window(json_t *config, struct pt_model *model, struct pt_error *error)
{
    const struct pt_family_description *family = pt_family_describe(model->family);
    static const struct pt_setting switch_settings[] = {
        {"use_sliding_window", PT_SETTING_FLAG, AT(windowed), false, 1, NULL},
        {0},
    };
    const struct pt_setting settings[] = {
        {"sliding_window", PT_SETTING_DERIVED_SIZE, AT(window), family->window, PT_MAX_POSITIONS,
         NULL},
        {"max_window_layers", PT_SETTING_COUNT, AT(first_windowed_layer), 28, PT_MAX_LAYERS, NULL},
        {0},
    };
    struct switches asked = {.windowed = family->window_rule == PT_WINDOW_ALWAYS};
    const json_t *types;
    if ((family->window_rule != PT_WINDOW_NEVER &&
         pt_config_read_settings(config, switch_settings, &asked, error)) ||
        (asked.windowed && pt_config_read_settings(config, settings, &asked, error)) ||
        find_list(config, "layer_types", &types, error) ||
        (types && check_layer_types(types, model->layers, error)))
        return -1;
    assign_window(&asked, types, model);
    return 0;
}

/* Qwen3-MoE has experts in every decoder_sparse_step-th layer that mlp_only_layers leaves out. */
static int count_dense_layers(json_t *config, struct pt_model *model, struct pt_error *error)
{
    static const struct pt_setting settings[] = {
        {"decoder_sparse_step", PT_SETTING_SIZE, AT(sparse_step), 1, PT_MAX_LAYERS, NULL},
        {0},
    };
    struct switches asked = {0};
    const json_t *list;
    if (pt_config_read_settings(config, settings, &asked, error) ||
        find_list(config, "mlp_only_layers", &list, error))
        return -1;
    bool listed[PT_MAX_LAYERS] = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        double layer = json_is_number(item) ? json_number_value(item) : -1;
        if (layer < 0 || layer >= model->layers || layer != (int)layer)
            return pt_refuse(error,
                             "mlp_only_layers[%zu] is not a layer from 0 to %d; " PT_CHECK_CONFIG,
                             i, model->layers - 1);
        listed[(int)layer] = true;
    }
    for (int layer = 0; layer < model->layers; layer++)
        model->dense_layers += listed[layer] || (layer + 1) % asked.sparse_step;
    return 0;
}

int pt_config_read_layers(json_t *config, struct pt_model *model, struct pt_error *error)
{
    if (read_window(config, model, error) ||
        (model->family == PT_QWEN3_MOE && count_dense_layers(config, model, error)))
        return -1;
    /* A model with no layer of experts left is simply dense. */
    if (model->dense_layers >= model->layers) {
        model->ffn = model->dense_ffn;
        model->experts = model->top_k = model->shared_experts = model->dense_layers = 0;
    }
    if (!model->dense_layers)
        model->dense_ffn = 0;
    return 0;
}
