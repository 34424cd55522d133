/* Applies tables of settings and restrictions to a JSON object. */
#include "model/family.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

/* Of an object with settings. Each key may be measured against each size's name. */
enum { MAX_KEYS = 1024 };

struct spelling {
    char text[80];
};

static struct spelling spell(const json_t *value)
{
    struct spelling spelling;
    if (json_is_number(value)) {
        snprintf(spelling.text, sizeof spelling.text, "%.15g", json_number_value(value));
        return spelling;
    }
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    snprintf(spelling.text, sizeof spelling.text, "%s", text ? text : "?");
    free(text);
    return spelling;
}

static bool is_size(const struct pt_setting *setting)
{
    return setting->kind == PT_SETTING_SIZE || setting->kind == PT_SETTING_DERIVED_SIZE ||
           setting->kind == PT_SETTING_COUNT;
}

static bool is_flag(const struct pt_setting *setting)
{
    return setting->kind == PT_SETTING_FLAG || setting->kind == PT_SETTING_NEGATED_FLAG;
}

static int least_size(const struct pt_setting *setting)
{
    return setting->kind == PT_SETTING_COUNT ? 0 : 1;
}

static bool convert(const struct pt_setting *setting, const json_t *value, double *number)
{
    if (is_flag(setting)) {
        *number = json_is_true(value);
        return json_is_boolean(value) || json_is_null(value);
    }
    *number = json_number_value(value);
    if (json_is_null(value))
        return setting->kind == PT_SETTING_DERIVED_SIZE || setting->kind == PT_SETTING_COUNT ||
               setting->kind == PT_SETTING_OPTIONAL || setting->kind == PT_SETTING_DROPOUT;
    if (!json_is_number(value) || *number < 0 || *number > setting->limit)
        return false;
    if (is_size(setting))
        return *number >= least_size(setting) && *number == (int)*number;
    return *number > 0 || setting->kind != PT_SETTING_POSITIVE;
}

static int refuse_value(const struct pt_setting *setting, const char *key, const json_t *value,
                        struct pt_error *error)
{
    char wanted[80] = "";
    if (is_flag(setting))
        pt_append(wanted, sizeof wanted, "true or false");
    else if (is_size(setting))
        pt_append(wanted, sizeof wanted, "a whole number from %d to %.0f", least_size(setting),
                  setting->limit);
    else
        pt_append(wanted, sizeof wanted, "a number %s %g",
                  setting->kind == PT_SETTING_POSITIVE ? "above 0 and at most" : "from 0 to",
                  setting->limit);
    struct spelling found = spell(value);
    return pt_refuse(error, "%s is %s; it must be %s%s", key, found.text, wanted,
                     json_is_string(value) ? ", without quotes" : "");
}

static void store(const struct pt_setting *setting, double number, void *fields)
{
    void *field = (char *)fields + setting->offset;
    if (is_size(setting))
        *(int *)field = (int)number;
    else if (setting->kind == PT_SETTING_NEGATED_FLAG)
        *(bool *)field = number == 0;
    else if (setting->kind == PT_SETTING_FLAG)
        *(bool *)field = number > 0;
    else
        *(double *)field = number;
}

static bool is_listed(const struct pt_setting *settings, const char *key)
{
    for (; settings->key; settings++)
        if (!strcmp(key, settings->key) || (settings->alias && !strcmp(key, settings->alias)))
            return true;
    return false;
}

static const char *find_misspelling(json_t *object, const struct pt_setting *settings,
                                    const char *missing)
{
    for (void *i = json_object_iter(object); i; i = json_object_iter_next(object, i)) {
        const char *key = json_object_iter_key(i);
        /* Transformers derives head_dim, and saves it, even in a family that does not read it. */
        bool known = is_listed(settings, key) || !strcmp(key, "head_dim") ||
                     !strcmp(key, "original_max_position_embeddings");
        if (!known && pt_nearest_name(key, &missing, 1))
            return key;
    }
    return NULL;
}

const char *pt_config_key_in(const json_t *object, const struct pt_setting *setting)
{
    return setting->alias && json_object_get(object, setting->alias) ? setting->alias
                                                                     : setting->key;
}

int pt_config_check_spelling(json_t *object, const struct pt_setting *settings,
                             struct pt_error *error)
{
    if (json_object_size(object) > MAX_KEYS)
        return pt_refuse(error, "there are over %d keys; check that it is a model's config",
                         MAX_KEYS);
    for (const struct pt_setting *setting = settings; setting->key; setting++) {
        const char *key = pt_config_key_in(object, setting);
        if (!is_size(setting) || json_object_get(object, key))
            continue;
        const char *misspelt = find_misspelling(object, settings, key);
        if (misspelt)
            return pt_refuse(error,
                             "\"%s\" is unknown and %s is missing; correct it if it is misspelt, "
                             "or else add the model's %s",
                             misspelt, key, key);
    }
    return 0;
}

int pt_config_read_settings(json_t *object, const struct pt_setting *settings, void *fields,
                            struct pt_error *error)
{
    for (const struct pt_setting *setting = settings; setting->key; setting++) {
        const char *key = pt_config_key_in(object, setting);
        const json_t *value = json_object_get(object, key);
        double number = setting->fallback;
        if (value && !convert(setting, value, &number))
            return refuse_value(setting, key, value, error);
        if (isnan(number))
            return pt_refuse(error, "%s is missing; " PT_CHECK_CONFIG, key);
        store(setting, number, fields);
    }
    return 0;
}

static bool is_among(const json_t *value, const json_t *choices)
{
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const json_t *choice = json_array_get(choices, i);
        bool numbers = json_is_number(value) && json_is_number(choice);
        if (numbers ? json_number_value(value) == json_number_value(choice)
                    : json_equal(value, choice))
            return true;
    }
    return false;
}

int pt_config_check_restrictions(const json_t *object, const struct pt_restriction *restrictions,
                                 struct pt_error *error)
{
    for (const struct pt_restriction *rule = restrictions; rule && rule->key; rule++) {
        const json_t *value = json_object_get(object, rule->key);
        if (!value)
            continue;
        json_t *choices = json_loads(rule->allowed, 0, NULL);
        if (!choices)
            return pt_out_of_memory(error);
        /* To Python, null is false. */
        bool allowed =
            json_is_null(value) ? !is_among(json_true(), choices) : is_among(value, choices);
        json_decref(choices);
        if (!allowed)
            return pt_refuse(error,
                             "%s is %s, which is not implemented, and any other value gives "
                             "another model; " PT_USE_ANOTHER_STACK,
                             rule->key, spell(value).text);
    }
    return 0;
}

int pt_config_note_unsupported(const json_t *object, const char *within,
                               const struct pt_restriction *restrictions, struct pt_model *model,
                               struct pt_error *error)
{
    if (*model->unsupported || !pt_config_check_restrictions(object, restrictions, error))
        return 0;
    if (error->status != PT_BAD_INPUT)
        return -1;
    if (within)
        pt_error_prefix(error, "%s", within);
    pt_append(model->unsupported, sizeof model->unsupported, "%s", error->message);
    return 0;
}

int pt_config_find_list(const json_t *object, const char *key, const json_t **list,
                        struct pt_error *error)
{
    const json_t *value = json_object_get(object, key);
    *list = json_is_array(value) ? value : NULL;
    if (value && !json_is_null(value) && !*list)
        return pt_refuse(error, "%s is not a list; " PT_CHECK_CONFIG, key);
    return 0;
}
