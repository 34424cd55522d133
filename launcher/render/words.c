#include "launcher/render/words.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/text.h"

struct pt_words pt_figure(double value)
{
    struct pt_words words = {""};
    char digits[32];
    snprintf(digits, sizeof digits, "%.3g", value);
    if (value < 999.5 || value >= 1e18) {
        pt_append(words.text, sizeof words.text, "%s", digits);
        return words;
    }
    int count = snprintf(digits, sizeof digits, "%.0f", strtod(digits, NULL));
    for (int i = 0; i < count; i++)
        pt_append(words.text, sizeof words.text, "%s%c", i && (count - i) % 3 == 0 ? "," : "",
                  digits[i]);
    return words;
}

struct pt_words pt_in_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    struct pt_words words = {""};
    int unit = 0;
    for (; bytes >= 999.5 && unit < PT_COUNT(units) - 1; unit++)
        bytes /= 1000;
    pt_append(words.text, sizeof words.text, "%.3g %s", bytes, units[unit]);
    return words;
}

struct pt_words pt_in_dollars(double dollars)
{
    struct pt_words words = {""};
    if (dollars >= 0.1 && dollars < 100)
        pt_append(words.text, sizeof words.text, "$%.2f", dollars);
    else if (dollars > 0)
        pt_append(words.text, sizeof words.text, "$%s", pt_figure(dollars).text);
    return words;
}

void pt_report_brief(const struct pt_spec *spec, char *text, size_t size)
{
    const struct pt_degrees *degrees = &spec->degrees;
    const struct {
        const char *key;
        int value;
    } counts[] = {{"tp", degrees->tp},
                  {"cp", degrees->cp},
                  {"pp", degrees->pp},
                  {"ep", degrees->ep},
                  {"etp", spec->degrees.ep > 1 ? spec->etp : 0},
                  {"mbs", spec->mbs},
                  {"vpp", spec->vpp}};
    snprintf(text, size, "dp=%d", degrees->dp);
    for (int i = 0; i < PT_COUNT(counts); i++)
        if (counts[i].value > 1)
            pt_append(text, size, ",%s=%d", counts[i].key, counts[i].value);
    if (spec->zero >= 0 && spec->zero != 1)
        pt_append(text, size, ",zero=%d", spec->zero);
    if (spec->split.count > 1)
        pt_append(text, size, ",split");
    if (spec->shares.count > 1)
        pt_append(text, size, ",shares");
    if (spec->schedule == PT_SCHEDULE_ZERO_BUBBLE)
        pt_append(text, size, " zero-bubble");
    if (spec->recompute > PT_RECOMPUTE_NONE)
        pt_append(text, size, " %s", pt_recompute_name(spec->recompute));
}
