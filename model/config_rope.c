/*
 * Rotary embeddings. Transformers 4 writes rope_theta beside a rope_scaling object, whose kind is
 * "type" or, later, "rope_type". Transformers 5 moves all of it into rope_parameters, which in some
 * families has an object for each type of layer.
 */
#include "model/family.h"

#include <math.h>
#include <string.h>

#include "common/arithmetic.h"

/* One rotary embedding, while it is read. */
struct reading {
    struct pt_model *model;
    json_t *outer; /* the config, if its keys stand in for the object's own; or else NULL */
    struct pt_rope_spec rope;
    double fraction; /* of each head that turns */
    double mscale, mscale_all_dim;
};

#define AT(field) offsetof(struct reading, field)

static const char *const type_names[] = {[PT_ROPE_DEFAULT] = "default",
                                         [PT_ROPE_LINEAR] = "linear",
                                         [PT_ROPE_LLAMA3] = "llama3",
                                         [PT_ROPE_YARN] = "yarn",
                                         [PT_ROPE_LONGROPE] = "longrope"};

const char *pt_rope_type_name(enum pt_rope_type type)
{
    return type_names[type];
}

/* NULL for one that is missing or null. */
static json_t *value_of(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* The keys that may be inside the object or beside it. What is read later wins. */
static int read_base(json_t *object, const char *name, struct reading *reading,
                     struct pt_error *error)
{
    static const struct pt_restriction whole_heads[] = {{"partial_rotary_factor", "[1]"}, {0}};
    const struct pt_setting theta[] = {
        {"rope_theta", PT_SETTING_POSITIVE, AT(rope.theta), reading->rope.theta, 1e30, NULL},
        {0},
    };
    const struct pt_setting fraction[] = {
        {"partial_rotary_factor", PT_SETTING_OPTIONAL, AT(fraction), reading->fraction, 1, NULL},
        {0},
    };
    if (pt_family_of(reading->model)->rope_fraction > 0
            ? pt_config_read_settings(object, fraction, reading, error)
            : pt_config_note_unsupported(object, name, whole_heads, reading->model, error))
        return -1;
    return pt_config_read_settings(object, theta, reading, error);
}

/* transformers 5 prefers this key outside the object to the one inside. */
static int read_original_positions(json_t *object, struct reading *reading, struct pt_error *error)
{
    int always = pt_family_of(reading->model)->fixed.specs[0].attention.rope.original_positions;
    struct pt_setting settings[] = {
        {"original_max_position_embeddings", PT_SETTING_SIZE, AT(rope.original_positions),
         reading->model->positions, PT_MAX_POSITIONS, NULL},
        {0},
    };
    if (pt_config_check_spelling(object, settings, error) ||
        pt_config_read_settings(object, settings, reading, error))
        return -1;
    settings[0].fallback = always ? always : reading->rope.original_positions;
    return reading->outer ? pt_config_read_settings(reading->outer, settings, reading, error) : 0;
}

static int read_llama3(json_t *object, struct reading *reading, struct pt_error *error)
{
    static const struct pt_setting settings[] = {
        {"low_freq_factor", PT_SETTING_POSITIVE, AT(rope.low_frequency_factor), NAN, 1e6, NULL},
        {"high_freq_factor", PT_SETTING_POSITIVE, AT(rope.high_frequency_factor), NAN, 1e6, NULL},
        {0},
    };
    const struct pt_rope_spec *rope = &reading->rope;
    if (pt_config_read_settings(object, settings, reading, error))
        return -1;
    if (rope->high_frequency_factor <= rope->low_frequency_factor)
        return pt_refuse(
            error, "high_freq_factor (%g) must be above low_freq_factor (%g); " PT_CHECK_CONFIG,
            rope->high_frequency_factor, rope->low_frequency_factor);
    return 0;
}

static double yarn_amplitude(double factor, double weight)
{
    return factor <= 1 ? 1 : 1 + 0.1 * weight * log(factor);
}

static int read_yarn(json_t *object, struct reading *reading, struct pt_error *error)
{
    static const struct pt_setting settings[] = {
        {"beta_fast", PT_SETTING_OPTIONAL, AT(rope.beta_fast), 0, 1e6, NULL},
        {"beta_slow", PT_SETTING_OPTIONAL, AT(rope.beta_slow), 0, 1e6, NULL},
        {"truncate", PT_SETTING_NEGATED_FLAG, AT(rope.unrounded), true, 1, NULL},
        {0},
    };
    /* For one type of layer, transformers 4 heeds this key and transformers 5 does not. */
    static const struct pt_restriction truncated[] = {{"truncate", "[true]"}, {0}};
    struct pt_rope_spec *rope = &reading->rope;
    if (pt_config_read_settings(object, settings, reading, error) ||
        (!reading->outer &&
         pt_config_note_unsupported(object, "YaRN", truncated, reading->model, error)))
        return -1;
    rope->beta_fast = rope->beta_fast > 0 ? rope->beta_fast : 32;
    rope->beta_slow = rope->beta_slow > 0 ? rope->beta_slow : 1;
    rope->amplitude = reading->mscale > 0 && reading->mscale_all_dim > 0
                          ? yarn_amplitude(rope->factor, reading->mscale) /
                                yarn_amplitude(rope->factor, reading->mscale_all_dim)
                          : yarn_amplitude(rope->factor, 1);
    return 0;
}

static int read_divisors(json_t *object, const char *key, int pairs, float *divisors,
                         struct pt_error *error)
{
    const json_t *list;
    if (pt_config_find_list(object, key, &list, error))
        return -1;
    if (pairs > PT_MAX_ROPE_PAIRS || json_array_size(list) != (size_t)pairs)
        return pt_refuse(error,
                         "%s has %zu numbers for the %d pairs of a head that turn, and the limit "
                         "is %d; " PT_CHECK_CONFIG,
                         key, json_array_size(list), pairs, PT_MAX_ROPE_PAIRS);
    for (int i = 0; i < pairs; i++) {
        double divisor = json_number_value(json_array_get(list, i));
        if (divisor < 1e-6 || divisor > 1e6)
            return pt_refuse(error, "%s[%d] is not a number from 1e-6 to 1e6; " PT_CHECK_CONFIG,
                             key, i);
        divisors[i] = (float)divisor;
    }
    return 0;
}

static int read_longrope(json_t *object, struct reading *reading, struct pt_error *error)
{
    struct pt_model *model = reading->model;
    struct pt_attention_spec attention = model->specs[0].attention;
    struct pt_rope_spec *rope = &reading->rope;
    attention.rope = *rope;
    if (model->short_divisors[0] > 0)
        return pt_refuse(
            error, "longrope is implemented for one type of layer only; " PT_USE_ANOTHER_STACK);
    if (rope->original_positions < 2)
        return pt_refuse(error, "original_max_position_embeddings is 1; " PT_CHECK_CONFIG);
    rope->amplitude = sqrt(1 + log(fmax(rope->factor, 1)) / log(rope->original_positions));
    int pairs = pt_rope_dim(&attention) / 2;
    if (read_divisors(object, "short_factor", pairs, model->short_divisors, error))
        return -1;
    return read_divisors(object, "long_factor", pairs, model->long_divisors, error);
}

static int read_scaling(json_t *object, struct reading *reading, struct pt_error *error)
{
    struct pt_rope_spec *rope = &reading->rope;
    bool derived = rope->type == PT_ROPE_YARN || rope->type == PT_ROPE_LONGROPE;
    const struct pt_setting settings[] = {
        {"factor", derived ? PT_SETTING_OPTIONAL : PT_SETTING_POSITIVE, AT(rope.factor),
         rope->type == PT_ROPE_LONGROPE ? 0 : NAN, 1e6, NULL},
        {"mscale", PT_SETTING_OPTIONAL, AT(mscale), 0, 1e3, NULL},
        {"mscale_all_dim", PT_SETTING_OPTIONAL, AT(mscale_all_dim), 0, 1e3, NULL},
        {0},
    };
    static const struct pt_setting amplitude[] = {
        {"attention_factor", PT_SETTING_POSITIVE, AT(rope.amplitude), NAN, 1e3, NULL},
        {0},
    };
    if (pt_config_read_settings(object, settings, reading, error) ||
        (rope->type != PT_ROPE_LINEAR && read_original_positions(object, reading, error)))
        return -1;
    if (!derived)
        return rope->type == PT_ROPE_LLAMA3 ? read_llama3(object, reading, error) : 0;
    if (rope->factor == 0)
        rope->factor = (double)reading->model->positions / rope->original_positions;
    if ((rope->type == PT_ROPE_YARN ? read_yarn : read_longrope)(object, reading, error))
        return -1;
    return value_of(object, amplitude->key)
               ? pt_config_read_settings(object, amplitude, reading, error)
               : 0;
}

static int read_type(json_t *object, const char *name, struct reading *reading,
                     struct pt_error *error)
{
    const struct pt_family *family = pt_family_of(reading->model);
    const char *key = json_object_get(object, "rope_type") ? "rope_type" : "type";
    const char *type = json_string_value(json_object_get(object, key));
    size_t of_any_type = (json_object_get(object, "rope_theta") != NULL) +
                         (json_object_get(object, "partial_rotary_factor") != NULL);
    if (!value_of(object, key) && json_object_size(object) > of_any_type)
        return pt_refuse(error, "rope_type is missing; " PT_CHECK_CONFIG);
    if (type && family->longrope_only && (!strcmp(type, "su") || !strcmp(type, "yarn"))) {
        reading->rope.type = PT_ROPE_LONGROPE; /* by its older names */
        return 0;
    }
    for (int i = 0; type && i < PT_COUNT(type_names); i++)
        if (!strcmp(type, type_names[i]))
            reading->rope.type = i;
    const struct pt_restriction types[] = {
        {key, family->longrope_only
                  ? "[\"default\", \"longrope\"]"
                  : "[\"default\", \"linear\", \"llama3\", \"yarn\", \"longrope\"]"},
        {0},
    };
    return pt_config_note_unsupported(object, name, types, reading->model, error);
}

/* `object` may be NULL. */
static int read_object(json_t *object, const char *name, struct reading *reading,
                       struct pt_error *error)
{
    struct pt_attention_spec *attention = &reading->model->specs[0].attention;
    struct pt_rope_spec *rope = &reading->rope;
    if (object && !json_is_object(object))
        return pt_refuse(error, "not a JSON object; " PT_CHECK_CONFIG);
    if (read_type(object, name, reading, error) || read_base(object, name, reading, error))
        return -1;
    if (reading->fraction > 0 && reading->fraction < 1) {
        rope->dim = (int)(attention->head_dim * reading->fraction);
        if (rope->dim == 0 || rope->dim % 2)
            return pt_refuse(error,
                             "partial_rotary_factor leaves %d of a head's %d elements, but RoPE "
                             "turns pairs; " PT_CHECK_CONFIG,
                             rope->dim, attention->head_dim);
    }
    if (rope->type != PT_ROPE_DEFAULT && read_scaling(object, reading, error))
        return -1;
    /* DeepSeek puts a part of YaRN's amplitude on whole heads, of which only the ends turn. */
    if (attention->latent.kv_rank && reading->mscale_all_dim > 0)
        attention->scale = pow(yarn_amplitude(rope->factor, reading->mscale_all_dim), 2) /
                           sqrt(attention->head_dim);
    return 0;
}

static int read_named(json_t *object, const char *name, struct reading *reading,
                      struct pt_error *error)
{
    int status = read_object(object, name, reading, error);
    if (status && object)
        pt_error_prefix(error, "%s", name);
    return status;
}

static struct reading start_reading(struct pt_model *model)
{
    const struct pt_rope_spec *rope = &model->specs[0].attention.rope;
    return (struct reading){model, .rope = {rope->theta, .interleaved = rope->interleaved},
                            .fraction = pt_family_of(model)->rope_fraction};
}

static int read_single(json_t *json, struct pt_model *model, struct pt_error *error)
{
    const char *fallback = pt_family_of(model)->rope_parameters;
    struct reading reading = start_reading(model);
    reading.outer = json;
    /* As in transformers 5, the older name wins if it says anything. */
    json_t *scaling = value_of(json, "rope_scaling");
    bool older = scaling && (!json_is_object(scaling) || json_object_size(scaling));
    const char *key = older ? "rope_scaling" : "rope_parameters";
    json_t *object = json_incref(value_of(json, key));
    if (!object && fallback && !(object = json_loads(fallback, 0, NULL)))
        return pt_out_of_memory(error);
    bool failed =
        read_base(json, NULL, &reading, error) || read_named(object, key, &reading, error);
    json_decref(object);
    model->specs[0].attention.rope = reading.rope;
    return failed ? -1 : 0;
}

/* In the older form, rope_theta and rope_scaling are about the layers without a window alone. */
static int read_by_layer_type(json_t *json, struct pt_config *config, struct pt_error *error)
{
    struct pt_model *model = &config->model;
    const struct pt_family *family = pt_family_of(model);
    json_t *both = value_of(json, "rope_parameters"), *scaling = value_of(json, "rope_scaling");
    json_t *sliding = value_of(both, "sliding_attention"), *full = value_of(both, "full_attention");
    if (both && (!json_is_object(both) || (!sliding && !full && json_object_size(both))))
        return pt_refuse(error, "rope_parameters must have an object for \"sliding_attention\" and "
                                "one for \"full_attention\"; " PT_CHECK_CONFIG);
    if (scaling && !json_is_object(scaling))
        return pt_refuse(error, "rope_scaling: not a JSON object; " PT_CHECK_CONFIG);
    struct reading local = start_reading(model), global = local;
    const struct pt_setting local_theta[] = {
        {family->local_theta_key, PT_SETTING_POSITIVE, AT(rope.theta), local.rope.theta, 1e30,
         NULL},
        {0},
    };
    global.rope.theta = family->full_attention_theta;
    json_t *merged = full ? json_copy(full) : json_pack("{ss}", "rope_type", "default");
    if (!merged)
        return pt_out_of_memory(error);
    json_object_update(merged, scaling);
    bool failed = pt_config_read_settings(json, local_theta, &local, error) ||
                  read_named(sliding, "rope_parameters.sliding_attention", &local, error) ||
                  read_base(json, NULL, &global, error) ||
                  read_named(merged, scaling ? "rope_scaling" : "rope_parameters.full_attention",
                             &global, error);
    json_decref(merged);
    model->specs[0].attention.rope = local.rope;
    config->full_rope = global.rope;
    return failed ? -1 : 0;
}

int pt_config_read_rope(json_t *json, struct pt_config *config, struct pt_error *error)
{
    if (pt_family_of(&config->model)->full_attention_theta > 0)
        return read_by_layer_type(json, config, error);
    return read_single(json, &config->model, error);
}
