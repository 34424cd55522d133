#include "launcher/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "topology/fabric/hostlist.h"

/* What comes from another node need not end where it should. */
static void clean(char *text, size_t size)
{
    text[size - 1] = '\0';
    pt_make_plain(text);
}

#define CLEAN(field) clean((field), sizeof(field))

/* A list's room is the least power of two that holds it. NULL leaves the list as it was. */
static void *make_room(struct pt_findings *findings, void *list, int count, size_t size)
{
    if (count & (count - 1))
        return list;
    list = reallocarray(list, count ? 2 * (size_t)count : 1, size);
    findings->incomplete |= !list;
    return list;
}

void pt_findings_add(struct pt_findings *findings, struct pt_finding finding)
{
    CLEAN(finding.check);
    CLEAN(finding.nodes);
    CLEAN(finding.message);
    CLEAN(finding.fix);
    struct pt_finding *list =
        make_room(findings, findings->findings, findings->finding_count, sizeof *list);
    if (!list)
        return;
    findings->findings = list;
    list[findings->finding_count++] = finding;
}

void pt_findings_add_fact(struct pt_findings *findings, const char *name, const char *format, ...)
{
    struct pt_fact fact = {0};
    snprintf(fact.name, sizeof fact.name, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fact.value, sizeof fact.value, format, arguments);
    va_end(arguments);
    CLEAN(fact.name);
    CLEAN(fact.value);
    struct pt_fact *list = make_room(findings, findings->facts, findings->fact_count, sizeof *list);
    if (!list)
        return;
    findings->facts = list;
    list[findings->fact_count++] = fact;
}

void pt_findings_add_rate(struct pt_findings *findings, const struct pt_rate *rate)
{
    struct pt_rate copy = *rate;
    CLEAN(copy.subject);
    CLEAN(copy.method);
    CLEAN(copy.slowest);
    struct pt_rate *list = make_room(findings, findings->rates, findings->rate_count, sizeof *list);
    if (!list)
        return;
    findings->rates = list;
    list[findings->rate_count++] = copy;
}

enum pt_verdict pt_findings_worst(const struct pt_findings *findings)
{
    enum pt_verdict worst = PT_SOUND;
    for (int i = 0; i < findings->finding_count; i++)
        if (findings->findings[i].verdict > worst)
            worst = findings->findings[i].verdict;
    return worst;
}

void pt_findings_free(struct pt_findings *findings)
{
    free(findings->findings);
    free(findings->facts);
    free(findings->rates);
    *findings = (struct pt_findings){0};
}

struct pt_finding pt_finding_of(const char *check, enum pt_verdict verdict, const char *fix,
                                const char *format, ...)
{
    struct pt_finding finding = {.verdict = verdict};
    snprintf(finding.check, sizeof finding.check, "%s", check);
    snprintf(finding.fix, sizeof finding.fix, "%s", fix);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.message, sizeof finding.message, format, arguments);
    va_end(arguments);
    return finding;
}

static bool write_if_short(const char **nodes, int count, char *text, size_t size)
{
    char *list = pt_hostlist_compress(nodes, count);
    bool fits = list && strlen(list) < size;
    if (fits)
        snprintf(text, size, "%s", list);
    free(list);
    return fits;
}

/* Returns how many it has named. By doubling, so that a long list takes linear time in all. */
static int name_first(const char **nodes, int count, char *text, size_t size)
{
    int named = 1;
    snprintf(text, size, "%s", nodes[0]);
    while (named < count) {
        int more = named < count - named ? 2 * named : count;
        if (!write_if_short(nodes, more, text, size))
            break;
        named = more;
    }
    return named;
}

void pt_findings_add_for(struct pt_findings *findings, struct pt_finding finding,
                         const char **nodes, int count)
{
    count = pt_sort_distinct_names(nodes, count);
    for (int named = 0; named < count;) {
        named += name_first(nodes + named, count - named, finding.nodes, sizeof finding.nodes);
        pt_findings_add(findings, finding);
    }
}

const char *pt_name_some(const char **nodes, int count, char *text, size_t size)
{
    name_first(nodes, pt_sort_distinct_names(nodes, count), text, size);
    return text;
}
