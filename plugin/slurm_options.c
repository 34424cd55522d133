#include "plugin/slurm_options.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

/* Weak, since slurmd and slurmstepd load the plugin too. */
#define FROM_CLIENT extern __attribute__((weak))

struct slurm_options;
FROM_CLIENT struct slurm_options opt;
FROM_CLIENT bool slurm_option_isset(struct slurm_options *options, const char *name);
FROM_CLIENT bool slurm_option_set_by_env(struct slurm_options *options, int letter);
FROM_CLIENT char *slurm_option_get(struct slurm_options *options, const char *name);
FROM_CLIENT int slurm_option_set(struct slurm_options *options, const char *name, const char *value,
                                 bool early);
FROM_CLIENT bool slurm_option_reset(struct slurm_options *options, const char *name);
FROM_CLIENT void slurm_xfree(void **pointer);

bool pt_options_available(void)
{
    return &opt && slurm_option_isset && slurm_option_set_by_env && slurm_option_get &&
           slurm_option_set && slurm_option_reset && slurm_xfree;
}

bool pt_options_has(const char *name)
{
    return slurm_option_isset(&opt, name);
}

bool pt_options_inherited(char letter)
{
    return slurm_option_set_by_env(&opt, letter);
}

const char *pt_options_text(const char *name, char text[PT_SLURM_VALUE_SIZE])
{
    void *value = slurm_option_get(&opt, name);
    snprintf(text, PT_SLURM_VALUE_SIZE, "%s", value ? (char *)value : "");
    slurm_xfree(&value);
    return text;
}

int pt_options_number(const char *name)
{
    char text[PT_SLURM_VALUE_SIZE];
    int64_t number;
    bool given =
        pt_options_has(name) && pt_parse_integer(pt_options_text(name, text), 1, INT_MAX, &number);
    return given ? (int)number : 0;
}

void pt_options_set(const char *name, const char *format, ...)
{
    char value[2 * PT_SLURM_VALUE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    slurm_option_set(&opt, name, value, false);
}

void pt_options_unset(const char *name)
{
    slurm_option_reset(&opt, name);
}
