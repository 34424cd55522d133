#include "common/strategy.h"

#include <stdio.h>
#include <strings.h>

static const char *const recompute_names[PT_RECOMPUTE_COUNT] = {"none", "none", "selective",
                                                                "full"};
static const char *const schedule_names[PT_SCHEDULE_COUNT] = {"1f1b", "1f1b", "interleaved",
                                                              "zero-bubble"};

static int find(const char *text, const char *const *names, int count)
{
    while (--count > 0 && strcasecmp(text, names[count]) != 0)
        continue;
    return count;
}

const char *pt_recompute_name(enum pt_recompute recompute)
{
    return recompute_names[recompute];
}

struct pt_recompute_text pt_recompute_text(enum pt_recompute recompute, int full_layers)
{
    struct pt_recompute_text name;
    if (full_layers)
        snprintf(name.text, sizeof name.text, "full:%u", (unsigned)full_layers);
    else
        snprintf(name.text, sizeof name.text, "%s", pt_recompute_name(recompute));
    return name;
}

const char *pt_schedule_name(enum pt_schedule_kind schedule)
{
    return schedule_names[schedule];
}

enum pt_recompute pt_recompute_parse(const char *text)
{
    return find(text, recompute_names, PT_RECOMPUTE_COUNT);
}

enum pt_schedule_kind pt_schedule_parse(const char *text)
{
    return find(text, schedule_names, PT_SCHEDULE_COUNT);
}

int pt_shard_count(int replicas, int most)
{
    int count = most && most < replicas ? most : replicas;
    while (count > 1 && replicas % count)
        count--;
    return count;
}
