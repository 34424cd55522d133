#include "common/model/config_tables.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/text.h"

enum { MAX_CONFIG_BYTES = 4 << 20 };

static int find_family(const json_t *config, const struct pt_family_description **family,
                       struct pt_error *error)
{
    const char *type = json_string_value(json_object_get(config, "model_type"));
    char known[128] = "";
    for (int i = 0; i < PT_FAMILIES; i++) {
        *family = pt_family_describe((enum pt_family)i);
        if (type && !strcmp(type, (*family)->name))
            return 0;
        const char *separator = i == PT_FAMILIES - 1 ? " or " : ", ";
        pt_append(known, sizeof known, "%s\"%s\"", i ? separator : "", (*family)->name);
    }
    if (!type)
        return pt_refuse(error,
                         "model_type is missing; give a Hugging Face config.json whose "
                         "model_type is %s",
                         known);
    return pt_refuse(error, "model_type \"%.60s\" is not implemented; use a model of type %s", type,
                     known);
}

/* What transformers allows in any family. */
static int check_variant(const json_t *config, struct pt_error *error)
{
    static const struct pt_restriction restrictions[] = {
        {"add_cross_attention", "[false]"},
        {"is_encoder_decoder", "[false]"},
        {"is_causal", "[true]"},
        {"pruned_heads", "[{}]"},
        {0},
    };
    if (json_object_size(json_object_get(config, "quantization_config")))
        return pt_refuse(error, "quantization_config is set, and quantised weights cannot be "
                                "trained; use the model's unquantised release");
    return pt_config_check_restrictions(config, restrictions, error);
}

static int check_window(const json_t *config, int positions, struct pt_error *error)
{
    const json_t *window = json_object_get(config, "sliding_window");
    if (!window || json_is_null(window) || json_number_value(window) >= positions)
        return 0;
    if (json_number_value(window) < 1)
        return pt_refuse(error, "sliding_window is not a positive number; set it to null");
    return pt_refuse(error,
                     "a sliding_window (%.0f) shorter than the model's %d positions is not "
                     "implemented; set it to null, or lower max_position_embeddings to match",
                     json_number_value(window), positions);
}

static int derive_sizes(struct pt_model *model, struct pt_error *error)
{
    if (!model->head_size && model->hidden % model->heads) {
        char choices[128];
        return pt_refuse(error, "%d attention heads do not divide the hidden size of %d; use %s",
                         model->heads, model->hidden,
                         pt_format_divisors(choices, sizeof choices, model->hidden));
    }
    if (!model->head_size)
        model->head_size = model->hidden / model->heads;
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
    if (check_variant(config, error) ||
        pt_config_check_restrictions(config, family->restrictions, error) ||
        pt_config_read_settings(config, family->settings, model, error) ||
        check_window(config, model->positions, error) || derive_sizes(model, error))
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

int pt_model_read(const char *path, struct pt_model *model, struct pt_error *error)
{
    if (!pt_path_exists(path))
        return pt_refuse(error,
                         "the model %s does not exist; give the path of a config.json or of a "
                         "downloaded Hugging Face folder",
                         path);
    if (pt_ends_with(path, ".safetensors"))
        return pt_refuse(error, "%s holds only weights; give its folder, with a config.json", path);

    char file[PATH_MAX], *text;
    const char *name = pt_ends_with(path, "/") ? "config.json" : "/config.json";
    if (pt_path_format(file, error, "%s%s", path, pt_path_is_folder(path) ? name : "") ||
        pt_file_read_text(file, MAX_CONFIG_BYTES, &text, error))
        return -1;
    int result = parse(text, model, error);
    free(text);
    if (result)
        pt_error_prefix(error, "%s", file);
    return result;
}
