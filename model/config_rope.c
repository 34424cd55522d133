/*
 * Rotary embeddings. Transformers 4 writes rope_theta beside a rope_scaling object, whose kind is
 * "type" or, later, "rope_type". Transformers 5 moves all of it into rope_parameters.
 */
#include "model/family.h"

#include <math.h>
#include <string.h>

#define AT(field) offsetof(struct pt_model, specs[0].attention.rope.field)

const char *pt_rope_type_name(enum pt_rope_type type)
{
    static const char *const names[] = {
        [PT_ROPE_DEFAULT] = "default", [PT_ROPE_LINEAR] = "linear", [PT_ROPE_LLAMA3] = "llama3"};
    return names[type];
}

static struct pt_rope_spec *rope_of(struct pt_model *model)
{
    return &model->specs[0].attention.rope;
}

static int read_theta(json_t *object, const char *name, struct pt_model *model,
                      struct pt_error *error)
{
    static const struct pt_restriction whole_heads[] = {{"partial_rotary_factor", "[1]"}, {0}};
    const struct pt_setting theta[] = {
        {"rope_theta", PT_SETTING_POSITIVE, AT(theta), rope_of(model)->theta, 1e30, NULL},
        {0},
    };
    if (pt_config_note_unsupported(object, name, whole_heads, model, error))
        return -1;
    return pt_config_read_settings(object, theta, model, error);
}

static int read_linear(json_t *object, struct pt_model *model, struct pt_error *error)
{
    static const struct pt_setting settings[] = {
        {"factor", PT_SETTING_POSITIVE, AT(factor), NAN, 1e6, NULL},
        {0},
    };
    rope_of(model)->type = PT_ROPE_LINEAR;
    return pt_config_read_settings(object, settings, model, error);
}

static int read_llama3(json_t *object, struct pt_model *model, struct pt_error *error)
{
    const struct pt_setting settings[] = {
        {"factor", PT_SETTING_POSITIVE, AT(factor), NAN, 1e6, NULL},
        {"low_freq_factor", PT_SETTING_POSITIVE, AT(low_frequency_factor), NAN, 1e6, NULL},
        {"high_freq_factor", PT_SETTING_POSITIVE, AT(high_frequency_factor), NAN, 1e6, NULL},
        {"original_max_position_embeddings", PT_SETTING_SIZE, AT(original_positions),
         model->positions, PT_MAX_POSITIONS, NULL},
        {0},
    };
    rope_of(model)->type = PT_ROPE_LLAMA3;
    if (pt_config_check_spelling(object, settings, error) ||
        pt_config_read_settings(object, settings, model, error))
        return -1;
    if (rope_of(model)->high_frequency_factor <= rope_of(model)->low_frequency_factor)
        return pt_refuse(
            error, "high_freq_factor (%g) must be above low_freq_factor (%g); " PT_CHECK_CONFIG,
            rope_of(model)->high_frequency_factor, rope_of(model)->low_frequency_factor);
    return 0;
}

static int read_parameters(json_t *object, const char *name, struct pt_model *model,
                           struct pt_error *error)
{
    if (!json_is_object(object))
        return pt_refuse(error, "not a JSON object; " PT_CHECK_CONFIG);
    const char *key = json_object_get(object, "rope_type") ? "rope_type" : "type";
    const struct pt_restriction types[] = {{key, "[\"default\", \"linear\", \"llama3\"]"}, {0}};
    if (pt_config_note_unsupported(object, name, types, model, error) ||
        read_theta(object, name, model, error))
        return -1;
    const char *type = json_string_value(json_object_get(object, key));
    if (type && !strcmp(type, "linear"))
        return read_linear(object, model, error);
    if (type)
        return strcmp(type, "llama3") ? 0 : read_llama3(object, model, error);
    size_t of_any_type = (json_object_get(object, "rope_theta") != NULL) +
                         (json_object_get(object, "partial_rotary_factor") != NULL);
    if (json_object_size(object) > of_any_type)
        return pt_refuse(error, "rope_type is missing; " PT_CHECK_CONFIG);
    return 0;
}

/* transformers 5 prefers this key outside the object to the one inside. */
static int read_outer_positions(json_t *config, struct pt_model *model, struct pt_error *error)
{
    const struct pt_setting settings[] = {
        {"original_max_position_embeddings", PT_SETTING_SIZE, AT(original_positions),
         rope_of(model)->original_positions, PT_MAX_POSITIONS, NULL},
        {0},
    };
    if (rope_of(model)->type != PT_ROPE_LLAMA3)
        return 0;
    return pt_config_read_settings(config, settings, model, error);
}

int pt_config_read_rope(json_t *config, struct pt_model *model, struct pt_error *error)
{
    if (read_theta(config, NULL, model, error))
        return -1;

    /* As in transformers 5, the older name wins if it says anything. */
    static const char *const keys[] = {"rope_scaling", "rope_parameters", NULL};
    for (const char *const *key = keys; *key; key++) {
        json_t *object = json_object_get(config, *key);
        bool empty = json_is_object(object) && json_object_size(object) == 0;
        if (!object || json_is_null(object) || empty)
            continue;
        if (!read_parameters(object, *key, model, error))
            return read_outer_positions(config, model, error);
        pt_error_prefix(error, "%s", *key);
        return -1;
    }
    return 0;
}
