/* Applies tables of settings and restrictions to a JSON object. */
#include "common/model/config_tables.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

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
    return setting->kind == PT_SETTING_SIZE || setting->kind == PT_SETTING_DERIVED_SIZE;
}

static bool convert(const struct pt_setting *setting, const json_t *value, double *number)
{
    if (setting->kind == PT_SETTING_FLAG) {
        *number = json_is_true(value);
        return json_is_boolean(value);
    }
    *number = json_number_value(value);
    if (json_is_null(value))
        return setting->kind == PT_SETTING_DERIVED_SIZE || setting->kind == PT_SETTING_DROPOUT;
    if (!json_is_number(value) || *number < 0 || *number > setting->limit)
        return false;
    if (is_size(setting))
        return *number >= 1 && *number == (int)*number;
    return *number > 0 || setting->kind != PT_SETTING_POSITIVE;
}

static int refuse_value(const struct pt_setting *setting, const char *key, const json_t *value,
                        struct pt_error *error)
{
    char wanted[80] = "";
    if (setting->kind == PT_SETTING_FLAG)
        pt_append(wanted, sizeof wanted, "true or false");
    else if (is_size(setting))
        pt_append(wanted, sizeof wanted, "a whole number from 1 to %.0f", setting->limit);
    else
        pt_append(wanted, sizeof wanted, "a number %s %g",
                  setting->kind == PT_SETTING_POSITIVE ? "above 0 and at most" : "from 0 to",
                  setting->limit);
    struct spelling found = spell(value);
    return pt_refuse(error, "%s is %s; it must be %s%s", key, found.text, wanted,
                     json_is_string(value) ? ", without quotes" : "");
}

static void store(const struct pt_setting *setting, double number, struct pt_model *model)
{
    void *field = (char *)model + setting->offset;
    if (is_size(setting))
        *(int *)field = (int)number;
    else if (setting->kind == PT_SETTING_FLAG || setting->kind == PT_SETTING_DROPOUT)
        *(bool *)field |= number > 0;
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

/* A misspelt size would silently take the default, which is that of a model with billions. */
static int check_spelling(json_t *object, const struct pt_setting *settings, const char *missing,
                          struct pt_error *error)
{
    for (void *i = json_object_iter(object); i; i = json_object_iter_next(object, i)) {
        const char *key = json_object_iter_key(i);
        if (!is_listed(settings, key) && pt_nearest_name(key, &missing, 1))
            return pt_refuse(error, "\"%s\" is unknown and %s is missing; rename it, or add %s",
                             key, missing, missing);
    }
    return 0;
}

int pt_config_read_settings(json_t *object, const struct pt_setting *settings,
                            struct pt_model *model, struct pt_error *error)
{
    for (const struct pt_setting *setting = settings; setting->key; setting++) {
        bool aliased = setting->alias && json_object_get(object, setting->alias);
        const char *key = aliased ? setting->alias : setting->key;
        const json_t *value = json_object_get(object, key);
        double number = setting->fallback;
        if (value && !convert(setting, value, &number))
            return refuse_value(setting, key, value, error);
        if (!value && is_size(setting) && check_spelling(object, settings, key, error))
            return -1;
        if (isnan(number))
            return pt_refuse(error, "%s is missing; add it", key);
        store(setting, number, model);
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
    for (const struct pt_restriction *rule = restrictions; rule->key; rule++) {
        const json_t *value = json_object_get(object, rule->key);
        if (!value || json_is_null(value))
            continue;
        json_t *choices = json_loads(rule->allowed, 0, NULL);
        if (!choices)
            return pt_out_of_memory(error);
        bool allowed = is_among(value, choices);
        struct spelling found = spell(value), usual = spell(json_array_get(choices, 0));
        json_decref(choices);
        if (!allowed)
            return pt_refuse(error, "%s is %s, which is not implemented; set it to %s", rule->key,
                             found.text, usual.text);
    }
    return 0;
}
