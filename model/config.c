#include "model/config_tables.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/json_size.h"
#include "common/text.h"

enum { MAX_CONFIG_BYTES = 4 << 20, MAX_CONFIG_VALUES = 1 << 18 };

static int find_family(const json_t *config, const struct pt_family_description **family,
                       struct pt_error *error)
{
    const char *type = json_string_value(json_object_get(config, "model_type"));
    const char *names[PT_FAMILIES];
    char known[160] = "";
    for (int i = 0; i < PT_FAMILIES; i++) {
        *family = pt_family_describe((enum pt_family)i);
        names[i] = (*family)->name;
        if (type && !strcmp(type, names[i]))
            return 0;
        const char *separator = i == PT_FAMILIES - 1 ? " or " : ", ";
        pt_append(known, sizeof known, "%s\"%s\"", i ? separator : "", names[i]);
    }
    if (!type)
        return pt_refuse(error,
                         "model_type is missing; give a Hugging Face config.json whose "
                         "model_type is %s",
                         known);
    for (int i = 0; i < PT_FAMILIES; i++)
        if (!strcasecmp(type, names[i]))
            return pt_refuse(error, "model_type is \"%s\"; write it in lower case", type);
    return pt_refuse(error,
                     "model_type \"%.60s\" is not implemented, only %s; " PT_USE_ANOTHER_STACK,
                     type, known);
}

/* What any family may say. */
static int read_variant(const json_t *config, struct pt_model *model, struct pt_error *error)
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
            model->obstacle, sizeof model->obstacle,
            "transformers_weights puts the weights in %.80s; load the model in transformers, "
            "delete that attribute of its config, and call save_pretrained with a new directory",
            weights);
    else if (json_object_size(json_object_get(config, "quantization_config")))
        pt_append(model->obstacle, sizeof model->obstacle,
                  "quantization_config is set, and quantised weights cannot be trained; use the "
                  "model's unquantised release");
    return pt_config_check_restrictions(config, costly, error);
}

static int derive_sizes(struct pt_model *model, struct pt_error *error)
{
    if (model->latent.kv_rank)
        model->head_dim = model->latent.plain_size + model->latent.rotary_size;
    if (!model->head_dim && model->hidden % model->heads)
        return pt_refuse(error,
                         "%d attention heads do not divide the hidden size of %d; " PT_CHECK_CONFIG,
                         model->heads, model->hidden);
    if (!model->head_dim)
        model->head_dim = model->hidden / model->heads;
    if (!model->kv_heads)
        model->kv_heads = model->heads;
    if (!model->ffn)
        model->ffn = 4 * model->hidden;
    return 0;
}

static int interpret(json_t *config, struct pt_model *model, struct pt_error *error)
{
    const struct pt_family_description *family;
    if (find_family(config, &family, error))
        return -1;
    *model = family->fixed;
    if (read_variant(config, model, error) ||
        pt_config_note_obstacle(config, NULL, family->restrictions, model, error) ||
        pt_config_check_spelling(config, family->settings, error) ||
        pt_config_read_settings(config, family->settings, model, error) ||
        pt_config_read_layers(config, model, error) || derive_sizes(model, error))
        return -1;
    if (family->rope_theta > 0 && pt_config_read_rope(config, family->rope_theta, model, error))
        return -1;
    return pt_model_check_shape(model, error);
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
