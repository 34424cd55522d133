/*
 * The settings that a checkpoint records, and that a resumed job inherits. They are kept as a
 * command line, in which "default" means what a new run would have without the option.
 */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "worker/options.h"

/* With as few digits as give the same number again. */
static void append_real(char *settings, double value)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    pt_append(settings, PT_SETTINGS_SIZE, "=%s", text);
}

/* A value below the option's range stands for its default. */
static void append_value(char *settings, const struct pt_option *option, const void *member)
{
    const int64_t *whole = member;
    const double *real = member;
    if (option->type == PT_OPTION_CHOICE && *(const unsigned *)member >= option->low)
        pt_append(settings, PT_SETTINGS_SIZE, "=%s", option->choices[*(const unsigned *)member]);
    else if (option->type == PT_OPTION_INT64 && *whole >= option->low)
        pt_append(settings, PT_SETTINGS_SIZE, "=%lld", (long long)*whole);
    else if (option->type == PT_OPTION_REAL && *real >= 0)
        append_real(settings, *real);
    else if (option->type != PT_OPTION_FLAG || !*(const bool *)member)
        pt_append(settings, PT_SETTINGS_SIZE, "=default");
}

void pt_options_record(const struct pt_options *options, char settings[PT_SETTINGS_SIZE])
{
    *settings = '\0';
    for (int i = 0; i < pt_train_syntax.count; i++) {
        const struct pt_option *option = &pt_train_syntax.options[i];
        if (option->tag == PT_NO_SETTING)
            continue;
        pt_append(settings, PT_SETTINGS_SIZE, "%s%s", *settings ? " " : "", option->name);
        append_value(settings, option, (const char *)options + option->offset);
    }
}

int pt_options_inherit(struct pt_options *options, const char *settings, struct pt_error *error)
{
    char words[PT_SETTINGS_SIZE], *rest = NULL;
    snprintf(words, sizeof words, "%s", settings);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const struct pt_option *option = pt_option_find(&pt_train_syntax, word, error);
        if (!option)
            return -1;
        if (option->tag == PT_NO_SETTING ||
            options->given >> (option - pt_train_syntax.options) & 1)
            continue;
        const char *equals = strchr(word, '=');
        const struct pt_option_value value = {.text = equals ? equals + 1 : NULL};
        if (pt_option_set(&pt_train_syntax, option, &value, options, error))
            return -1;
    }
    if (options->steps)
        options->epochs = 0;
    return pt_options_check_rates(options, error);
}

bool pt_option_is_mathematical(const char *name)
{
    struct pt_error unknown;
    const struct pt_option *option = pt_option_find(&pt_train_syntax, name, &unknown);
    return option && option->tag == PT_SETTING_MATHEMATICAL;
}
