#include "plugin/gres.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/spec.h"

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
