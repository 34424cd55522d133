#include "plugin/slurm_options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/spec.h"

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
    PT_FORMAT_INTO(value, format);
    slurm_option_set(&opt, name, value, false);
}

void pt_options_unset(const char *name)
{
    slurm_option_reset(&opt, name);
}

/* The last field is the count, unless it is a name or a type, which stands for one. */
static int64_t count_of(const char *item)
{
    const char *last = item + strlen(item);
    while (last > item && !strchr(":=", last[-1]))
        last--;
    int64_t count;
    return pt_parse_integer(last, 0, INT_MAX, &count) ? count : 1;
}

static bool is_gpu(const char *item)
{
    if (!strncmp(item, "gres:", 5) || !strncmp(item, "gres/", 5))
        item += 5;
    return !strncmp(item, "gpu", 3) && strchr(":=", item[3]);
}

static int sum(const char *list, bool named)
{
    int64_t total = 0;
    while (list && *list) {
        char item[128];
        size_t length = strcspn(list, ",(");
        snprintf(item, sizeof item, "%.*s", (int)length, list);
        total += !named || is_gpu(item) ? count_of(item) : 0;
        list += length;
        list += *list == '(' ? strcspn(list, ")") : 0;
        list += strspn(list, "),");
    }
    return (int)pt_min(total, PT_MAX_WORLD);
}

int pt_gres_gpus(const char *list)
{
    return sum(list, true);
}

int pt_gres_count(const char *list)
{
    return sum(list, false);
}
