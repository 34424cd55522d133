/* From a config.json to the list of layers. */
#include "model/families/families.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/json_size.h"
#include "common/text.h"

enum { MAX_CONFIG_BYTES = 4 << 20, MAX_CONFIG_VALUES = 1 << 18 };

#define FAMILY(name) &pt_##name##_family,
static const struct pt_family *const families[] = {NULL, PT_FAMILIES(FAMILY) NULL};

const struct pt_family *pt_family_of(const struct pt_model *model)
{
    return families[model->family];
}

static int find_family(const json_t *config, int *family, struct pt_error *error)
{
    const char *type = json_string_value(json_object_get(config, "model_type"));
    char known[256] = "";
    for (const struct pt_family *const *row = families + 1; *row; row++) {
        *family = (int)(row - families);
        if (type && !strcmp(type, (*row)->name))
            return 0;
        if (type && !strcasecmp(type, (*row)->name))
            return pt_refuse(error, "model_type is \"%s\"; write it in lower case", type);
        const char *separator = row[1] ? ", " : " or ";
        pt_append(known, sizeof known, "%s\"%s\"", *known ? separator : "", (*row)->name);
    }
    if (!type)
        return pt_refuse(error,
                         "model_type is missing; give a Hugging Face config.json whose "
                         "model_type is %s",
                         known);
    return pt_refuse(error,
                     "model_type \"%.60s\" is not implemented, only %s; " PT_USE_ANOTHER_STACK,
                     type, known);
}

/* What any family may say. */
static int read_common(const json_t *config, struct pt_model *model, struct pt_error *error)
{
    static const struct pt_restriction costly[] = {
        {"add_cross_attention", "[false]"},
        {"is_encoder_decoder", "[false]"},
        {"is_causal", "[true]"},
        {"pruned_heads", "[{}]"},
        {"moe_layer_freq", "[1]"},
        {0},
    };
    /* transformers would load this file, and we another. */
    const char *weights = json_string_value(json_object_get(config, "transformers_weights"));
    if (weights && strcmp(weights, "model.safetensors") != 0 &&
        strcmp(weights, "model.safetensors.index.json") != 0)
        pt_append(
            model->unsupported, sizeof model->unsupported,
            "transformers_weights puts the weights in %.80s; load the model in transformers, "
            "delete that attribute of its config, and call save_pretrained with a new directory",
            weights);
    else if (json_object_size(json_object_get(config, "quantization_config")))
        pt_append(model->unsupported, sizeof model->unsupported,
                  "quantization_config is set, and quantised weights cannot be trained; use the "
                  "model's unquantised release");
    return pt_config_check_restrictions(config, costly, error);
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

struct window_keys {
    int window, first_layer;
    bool used;
};

/* Leaves the window in the usual layer if any layer has it, and marks those that have none. */
static int read_window(json_t *json, struct pt_model *model, bool *full, struct pt_error *error)
{
    const struct pt_family *family = pt_family_of(model);
    int *window = &model->specs[0].attention.window;
    static const struct pt_setting switches[] = {
        {"use_sliding_window", PT_SETTING_FLAG, offsetof(struct window_keys, used), false, 1, NULL},
        {0},
    };
    const struct pt_setting settings[] = {
        {"sliding_window", PT_SETTING_DERIVED_SIZE, offsetof(struct window_keys, window), *window,
         PT_MAX_POSITIONS, NULL},
        {"max_window_layers", PT_SETTING_COUNT, offsetof(struct window_keys, first_layer), 28,
         PT_MAX_LAYERS, NULL},
        {0},
    };
    struct window_keys asked = {.used = family->window_rule == PT_WINDOW_ALWAYS};
    const json_t *types;
    if ((family->window_rule != PT_WINDOW_NEVER &&
         pt_config_read_settings(json, switches, &asked, error)) ||
        (asked.used && pt_config_read_settings(json, settings, &asked, error)) ||
        pt_config_find_list(json, "layer_types", &types, error) ||
        (types && check_layer_types(types, model->layers, error)))
        return -1;

    int first = family->window_rule == PT_WINDOW_LATE ? asked.first_layer : 0;
    *window = 0;
    for (int i = 0; i < model->layers; i++) {
        full[i] = types && family->layer_types ? is_type(types, i, "full_attention") : i < first;
        *window = full[i] ? *window : asked.window;
    }
    return 0;
}

static void make_dense(struct pt_mlp_spec *mlp, int width)
{
    mlp->width = width;
    mlp->experts = mlp->top_k = mlp->shared_experts = 0;
}

/* Makes a variant of the usual layer for each way in which some layer differs from it. */
static void list_layers(struct pt_config *config, const bool *full)
{
    enum { FULL = 1, DENSE = 2 };
    struct pt_model *model = &config->model;
    struct pt_layer_spec *usual = &model->specs[0];
    int dense = 0, index_of[(FULL | DENSE) + 1] = {0};
    for (int i = 0; i < model->layers; i++)
        dense += config->dense[i] |= i < config->leading_dense_layers;
    if (dense == model->layers)
        make_dense(&usual->mlp, config->dense_width);

    for (int i = 0; i < model->layers; i++) {
        int traits = (full[i] && usual->attention.window ? FULL : 0) |
                     (config->dense[i] && usual->mlp.experts ? DENSE : 0);
        if (!traits)
            continue;
        if (!index_of[traits]) {
            struct pt_layer_spec *variant = &model->specs[index_of[traits] = ++model->variants];
            *variant = *usual;
            if (traits & FULL)
                variant->attention.window = 0;
            if (traits & DENSE)
                make_dense(&variant->mlp, config->dense_width);
        }
        model->spec_of[i] = (uint8_t)index_of[traits];
        model->variant_layers[index_of[traits]]++;
    }
}

static int derive_sizes(struct pt_model *model, struct pt_error *error)
{
    struct pt_attention_spec *attention = &model->specs[0].attention;
    if (attention->latent.kv_rank)
        attention->head_dim = attention->latent.nope_dim + attention->latent.rope_dim;
    if (!attention->head_dim && model->hidden % attention->heads)
        return pt_refuse(error,
                         "%d attention heads do not divide the hidden size of %d; " PT_CHECK_CONFIG,
                         attention->heads, model->hidden);
    if (!attention->head_dim)
        attention->head_dim = model->hidden / attention->heads;
    if (!attention->kv_heads)
        attention->kv_heads = attention->heads;
    if (!model->specs[0].mlp.width)
        model->specs[0].mlp.width = 4 * model->hidden;
    return 0;
}

/* Refuses sizes that are each in range but do not fit together. */
static int check_shape(const struct pt_layer_spec *layer, struct pt_error *error)
{
    const struct pt_attention_spec *attention = &layer->attention;
    if (attention->heads % attention->kv_heads)
        return pt_refuse(
            error,
            "num_key_value_heads (%d) does not divide the %d attention heads; " PT_CHECK_CONFIG,
            attention->kv_heads, attention->heads);
    if (attention->rope.theta > 0 && attention->head_dim % 2)
        return pt_refuse(error, "the head size is %d, but RoPE turns pairs; " PT_CHECK_CONFIG,
                         attention->head_dim);
    if (layer->mlp.top_k > layer->mlp.experts)
        return pt_refuse(error, "num_experts_per_tok is %d, with only %d experts; " PT_CHECK_CONFIG,
                         layer->mlp.top_k, layer->mlp.experts);
    return 0;
}

static int interpret(json_t *json, struct pt_model *result, struct pt_error *error)
{
    int row;
    if (find_family(json, &row, error))
        return -1;
    const struct pt_family *family = families[row];
    struct pt_config config = {.model = family->fixed};
    struct pt_model *model = &config.model;
    bool full[PT_MAX_LAYERS] = {0};
    model->family = row;
    if (read_common(json, model, error) ||
        pt_config_note_unsupported(json, NULL, family->restrictions, model, error) ||
        pt_config_check_spelling(json, family->settings, error) ||
        pt_config_read_settings(json, family->settings, &config, error) ||
        read_window(json, model, full, error) ||
        (family->read_more && family->read_more(json, &config, error)) ||
        derive_sizes(model, error) ||
        (model->specs[0].attention.rope.theta > 0 && pt_config_read_rope(json, model, error)))
        return -1;
    list_layers(&config, full);
    *result = *model;
    return check_shape(&model->specs[0], error) ? -1 : pt_model_check_size(model, error);
}

static int parse(const char *text, struct pt_model *model, struct pt_error *error)
{
    if (!text[strspn(text, " \t\r\n")])
        return pt_refuse(error, "the file is empty; download or write it again");
    json_error_t problem;
    /* Numbers are all read as reals, so that a huge one in a key that we ignore does no harm. */
    json_t *config = json_loads(text, JSON_DECODE_INT_AS_REAL, &problem);
    if (!config)
        return pt_refuse(error, "line %d, column %d: %s; correct the JSON there", problem.line,
                         problem.column, problem.text);
    int result = interpret(config, model, error);
    json_decref(config);
    return result;
}

int pt_model_parse(const char *text, const char *name, struct pt_model *model,
                   struct pt_error *error)
{
    int result = parse(text, model, error);
    if (result)
        pt_error_prefix(error, "%s", name);
    return result;
}

int pt_model_read_text(const char *file, char **text, struct pt_error *error)
{
    return pt_json_read_text(file, MAX_CONFIG_BYTES, MAX_CONFIG_VALUES, text, error);
}

int pt_model_read(const char *path, struct pt_model *model, struct pt_error *error)
{
    if (!pt_path_exists(path))
        return pt_refuse(error,
                         "the model %s does not exist; give the path of a config.json or of a "
                         "downloaded Hugging Face directory",
                         path);
    if (pt_ends_with(path, ".safetensors"))
        return pt_refuse(error, "%s holds only weights; give its directory, with a config.json",
                         path);

    char file[PATH_MAX], *text;
    const char *name = pt_ends_with(path, "/") ? "config.json" : "/config.json";
    if (pt_path_format(file, error, "%s%s", path, pt_path_is_directory(path) ? name : "") ||
        pt_model_read_text(file, &text, error))
        return -1;
    int result = pt_model_parse(text, file, model, error);
    free(text);
    return result;
}
