#include "launcher/doctor/findings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/text.h"

/* What comes from another node need not end where it should. */
static void clean(char *text, size_t size)
{
    text[size - 1] = '\0';
    pt_make_plain(text);
}

#define CLEAN(field) clean((field), sizeof(field))

/* Returns the list, whose room is the least power of two that holds it. */
static void *append(struct pt_findings *findings, void *list, int *count, const void *item,
                    size_t size)
{
    char *room =
        *count & (*count - 1) ? list : reallocarray(list, *count ? 2 * (size_t)*count : 1, size);
    findings->incomplete |= !room;
    if (room)
        memcpy(room + (size_t)(*count)++ * size, item, size);
    return room ? room : list;
}

void pt_findings_add(struct pt_findings *findings, struct pt_finding finding)
{
    CLEAN(finding.check);
    CLEAN(finding.nodes);
    CLEAN(finding.message);
    CLEAN(finding.fix);
    findings->findings =
        append(findings, findings->findings, &findings->finding_count, &finding, sizeof finding);
}

void pt_findings_add_fact(struct pt_findings *findings, const char *name, const char *format, ...)
{
    struct pt_fact fact = {0};
    snprintf(fact.name, sizeof fact.name, "%s", name);
    PT_FORMAT_INTO(fact.value, format);
    CLEAN(fact.name);
    CLEAN(fact.value);
    findings->facts = append(findings, findings->facts, &findings->fact_count, &fact, sizeof fact);
}

void pt_findings_add_rate(struct pt_findings *findings, const struct pt_rate *rate)
{
    struct pt_rate copy = *rate;
    CLEAN(copy.subject);
    CLEAN(copy.method);
    CLEAN(copy.slowest);
    findings->rates = append(findings, findings->rates, &findings->rate_count, &copy, sizeof copy);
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
    PT_FORMAT_INTO(finding.message, format);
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

/* A report is JSON, whose lists hold arrays: a step of thousands of nodes has little room. */

enum { FORMAT = 1 };

static json_t *finding_json(const struct pt_finding *finding)
{
    return json_pack("[oioo]", pt_json_text(finding->check), (int)finding->verdict,
                     pt_json_text(finding->message), pt_json_text(finding->fix));
}

/* Stands for those that are left out, and is as grave as the worst of them. */
static json_t *omission_json(enum pt_verdict least, const struct pt_findings *found)
{
    struct pt_finding omission = {.check = "report",
                                  .verdict = PT_UNCHECKED,
                                  .message = "some findings did not fit into the node's report",
                                  .fix = "run `pentad doctor` on that node alone to see them all"};
    for (const struct pt_finding *at = found->findings; at < found->findings + found->finding_count;
         at++)
        if (at->verdict < least && at->verdict > omission.verdict)
            omission.verdict = at->verdict;
    return finding_json(&omission);
}

/* With the findings from `least` on. Past the gravest, not even the facts remain. */
static char *dump(const struct pt_node_report *report, enum pt_verdict least)
{
    const struct pt_findings *found = &report->found;
    json_t *findings = json_array(), *facts = json_array(), *rates = json_array();
    for (int i = 0; i < found->finding_count; i++)
        if (found->findings[i].verdict >= least)
            findings = pt_json_append(findings, finding_json(&found->findings[i]));
    if (least > PT_SOUND)
        findings = pt_json_append(findings, omission_json(least, found));
    for (int i = 0; least <= PT_FAULTY && i < found->fact_count; i++)
        facts = pt_json_append(facts, json_pack("[oo]", pt_json_text(found->facts[i].name),
                                                pt_json_text(found->facts[i].value)));
    for (int i = 0; i < found->rate_count; i++)
        rates = pt_json_append(rates, json_pack("[of]", pt_json_text(found->rates[i].subject),
                                                found->rates[i].median));
    json_t *root =
        json_pack("{si so so so so}", "format", FORMAT, "node", pt_json_text(report->node),
                  "findings", findings, "facts", facts, "rates", rates);
    char *text = root ? json_dumps(root, JSON_COMPACT) : NULL;
    json_decref(root);
    return text;
}

int pt_node_report_encode(const struct pt_node_report *report, size_t limit, struct pt_blob *blob,
                          struct pt_error *error)
{
    char *text = report->found.incomplete ? NULL : dump(report, PT_SOUND);
    for (int least = PT_UNCHECKED; text && strlen(text) > limit && least <= PT_FAULTY + 1;
         least++) {
        free(text);
        text = dump(report, least);
    }
    *blob = (struct pt_blob){text, text ? strlen(text) : 0};
    return text ? 0 : pt_out_of_memory(error);
}

static bool take_finding(json_t *item, struct pt_findings *found)
{
    const char *check, *message, *fix;
    json_int_t verdict;
    if (json_unpack(item, "[sIss!]", &check, &verdict, &message, &fix) || verdict < PT_SOUND ||
        verdict > PT_FAULTY)
        return false;
    pt_findings_add(found, pt_finding_of(check, (enum pt_verdict)verdict, fix, "%s", message));
    return true;
}

static bool take_fact(json_t *item, struct pt_findings *found)
{
    const char *name, *value;
    if (json_unpack(item, "[ss!]", &name, &value))
        return false;
    pt_findings_add_fact(found, name, "%s", value);
    return true;
}

static bool take_rate(json_t *item, struct pt_findings *found)
{
    const char *subject;
    struct pt_rate rate = {0};
    if (json_unpack(item, "[sF!]", &subject, &rate.median) || rate.median <= 0)
        return false;
    snprintf(rate.subject, sizeof rate.subject, "%s", subject);
    pt_findings_add_rate(found, &rate);
    return true;
}

static bool take_list(json_t *root, const char *key, bool (*take)(json_t *, struct pt_findings *),
                      struct pt_findings *found)
{
    enum { MOST_ITEMS = 1024 }; /* each takes far more room here than it did on its way */
    json_t *list = json_object_get(root, key);
    if (!json_is_array(list) || json_array_size(list) > MOST_ITEMS)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!take(json_array_get(list, i), found))
            return false;
    return true;
}

int pt_node_report_decode(struct pt_blob blob, struct pt_node_report *report,
                          struct pt_error *error)
{
    *report = (struct pt_node_report){0};
    json_t *root = json_loadb(blob.data, blob.size, JSON_REJECT_DUPLICATES, NULL);
    const char *node;
    json_int_t format;
    bool sound = root && !json_unpack(root, "{sI ss}", "format", &format, "node", &node) &&
                 format == FORMAT && strlen(node) < sizeof report->node &&
                 take_list(root, "findings", take_finding, &report->found) &&
                 take_list(root, "facts", take_fact, &report->found) &&
                 take_list(root, "rates", take_rate, &report->found);
    if (sound)
        memcpy(report->node, node, strlen(node));
    json_decref(root);
    if (!sound)
        return pt_fail(error, "its report is damaged, or in another release's form; install the "
                              "same pentad on all nodes");
    return report->found.incomplete ? pt_out_of_memory(error) : 0;
}

static int by_node(const void *a, const void *b)
{
    return strverscmp(((const struct pt_node_report *)a)->node,
                      ((const struct pt_node_report *)b)->node);
}

int pt_node_reports_decode(const struct pt_blob *blobs, int tasks, struct pt_node_reports *reports,
                           struct pt_error *error)
{
    *reports = (struct pt_node_reports){.of = calloc(tasks, sizeof *reports->of)};
    if (!reports->of)
        return pt_out_of_memory(error);
    for (int task = 0; task < tasks; task++) {
        if (blobs[task].size &&
            pt_node_report_decode(blobs[task], &reports->of[reports->count++], error))
            return pt_fail_in(error, "task %d", task);
    }
    qsort(reports->of, reports->count, sizeof *reports->of, by_node);
    return 0;
}

void pt_node_reports_free(struct pt_node_reports *reports)
{
    for (int i = 0; i < reports->count; i++)
        pt_findings_free(&reports->of[i].found);
    free(reports->of);
    *reports = (struct pt_node_reports){0};
}

const char *pt_node_report_fact(const struct pt_node_report *report, const char *name)
{
    for (int i = 0; i < report->found.fact_count; i++)
        if (!strcmp(report->found.facts[i].name, name))
            return report->found.facts[i].value;
    return NULL;
}
