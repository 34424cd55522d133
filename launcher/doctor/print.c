#include "launcher/doctor/print.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/json.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/render/output.h"

enum { LINE_WIDTH = 100, VERDICT_WIDTH = 9, SUMMARY_SIZE = 200 };

static const struct {
    const char *key, *mark;
} verdicts[] = {
    [PT_SOUND] = {"sound", "ok"},
    [PT_UNCHECKED] = {"unchecked", "skipped"},
    [PT_DOUBTFUL] = {"doubtful", "DOUBT"},
    [PT_FAULTY] = {"faulty", "FAULT"},
};

static int count_with(const struct pt_findings *findings, enum pt_verdict verdict)
{
    int count = 0;
    for (int i = 0; i < findings->finding_count; i++)
        count += findings->findings[i].verdict == verdict;
    return count;
}

static bool is_first_of_its_kind(const struct pt_findings *findings, const struct pt_finding *one)
{
    for (const struct pt_finding *other = findings->findings; other < one; other++)
        if (other->verdict == one->verdict && !strcmp(other->check, one->check))
            return false;
    return true;
}

/* Writes "2 faults (rdma-port, nvlink)". */
static void append_count(const struct pt_findings *findings, enum pt_verdict verdict,
                         const char *noun, char text[SUMMARY_SIZE])
{
    int count = count_with(findings, verdict), named = 0;
    if (!count)
        return;
    pt_append(text, SUMMARY_SIZE, "%s%d %s%s (", *text ? ", " : "", count, noun,
              count == 1 ? "" : "s");
    for (int i = 0; i < findings->finding_count; i++) {
        const struct pt_finding *finding = &findings->findings[i];
        if (finding->verdict == verdict && is_first_of_its_kind(findings, finding))
            pt_append(text, SUMMARY_SIZE, "%s%s", named++ ? ", " : "", finding->check);
    }
    pt_append(text, SUMMARY_SIZE, ")");
}

static const char *summarise(const struct pt_findings *findings, char text[SUMMARY_SIZE])
{
    enum pt_verdict worst = pt_findings_worst(findings);
    text[0] = '\0';
    if (worst < PT_DOUBTFUL) {
        pt_append(text, SUMMARY_SIZE, "healthy: %d ok, %d skipped", count_with(findings, PT_SOUND),
                  count_with(findings, PT_UNCHECKED));
        return text;
    }
    append_count(findings, PT_FAULTY, "fault", text);
    append_count(findings, PT_DOUBTFUL, "doubt", text);
    const struct pt_finding *first = findings->findings;
    while (first->verdict != worst)
        first++;
    pt_append(text, SUMMARY_SIZE, ": %s%s%s", first->nodes, *first->nodes ? ": " : "",
              first->message);
    if (strlen(text) == SUMMARY_SIZE - 1)
        memcpy(text + SUMMARY_SIZE - sizeof "...", "...", sizeof "...");
    return pt_make_plain(text); /* the cut may have split a character */
}

void pt_doctor_print_summary(FILE *out, const struct pt_findings *findings)
{
    char text[SUMMARY_SIZE];
    fprintf(out, "%s\n", summarise(findings, text));
}

/* Goes on from column `indent`. A command between backquotes stays on one line, to be copied. */
static void print_wrapped(FILE *out, int indent, const char *text)
{
    int column = indent;
    while (*text) {
        int length = 0;
        for (bool quoted = false; text[length] && (quoted || text[length] != ' '); length++)
            quoted ^= text[length] == '`';
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', out);
}

static void print_finding(FILE *out, const struct pt_finding *finding, int check_width)
{
    char text[sizeof finding->nodes + sizeof finding->message + 2];
    snprintf(text, sizeof text, "%s%s%s", finding->nodes, *finding->nodes ? ": " : "",
             finding->message);
    int indent = fprintf(out, "%-*s%-*s  ", VERDICT_WIDTH, verdicts[finding->verdict].mark,
                         check_width, finding->check);
    print_wrapped(out, indent, text);
    if (*finding->fix)
        print_wrapped(out, fprintf(out, "%*sfix: ", indent, ""), finding->fix);
}

static void add_rate_cell(struct pt_table *table, double bytes_per_second)
{
    if (bytes_per_second > 0)
        pt_table_cell(table, "%s", pt_figure(bytes_per_second / 1e9).text);
    else
        pt_table_cell(table, "%s", "");
}

static void print_rates(FILE *out, const struct pt_findings *findings)
{
    struct pt_table table = {0};
    pt_table_row(&table, "GB/s|median|lowest|promised|lowest/promised|lowest on|measured with");
    for (int i = 0; i < findings->rate_count; i++) {
        const struct pt_rate *rate = &findings->rates[i];
        pt_table_cell(&table, "%s", rate->subject);
        add_rate_cell(&table, rate->median);
        add_rate_cell(&table, rate->low);
        add_rate_cell(&table, rate->promised);
        if (rate->promised > 0)
            pt_table_cell(&table, "%.0f%%", 100 * rate->low / rate->promised);
        else
            pt_table_cell(&table, "%s", "");
        pt_table_cell(&table, "%s", rate->slowest);
        pt_table_cell(&table, "%s", rate->method);
        pt_table_end_row(&table);
    }
    fputc('\n', out);
    pt_table_print(&table, out);
}

void pt_doctor_print_text(FILE *out, const struct pt_findings *findings)
{
    int64_t width = 0;
    for (int i = 0; i < findings->finding_count; i++)
        width = pt_max(width, (int64_t)strlen(findings->findings[i].check));
    /* The gravest come last, where the eye is when the command ends. */
    for (enum pt_verdict verdict = PT_SOUND; verdict <= PT_FAULTY; verdict++)
        for (int i = 0; i < findings->finding_count; i++)
            if (findings->findings[i].verdict == verdict)
                print_finding(out, &findings->findings[i], (int)width);
    if (findings->rate_count)
        print_rates(out, findings);
    fputc('\n', out);
    pt_doctor_print_summary(out, findings);
}

static json_t *text_json(const char *text)
{
    return pt_json_text(*text ? text : NULL);
}

static json_t *finding_json(const struct pt_finding *finding)
{
    return json_pack("{so ss so so so}", "check", text_json(finding->check), "verdict",
                     verdicts[finding->verdict].key, "nodes", text_json(finding->nodes), "message",
                     text_json(finding->message), "fix", text_json(finding->fix));
}

static json_t *fact_json(const struct pt_fact *fact)
{
    return json_pack("{so so}", "name", text_json(fact->name), "value", text_json(fact->value));
}

static json_t *rate_json(const struct pt_rate *rate)
{
    return json_pack("{so so so so so so}", "subject", text_json(rate->subject), "method",
                     text_json(rate->method), "median_bytes_per_second",
                     pt_json_positive(rate->median), "low_bytes_per_second",
                     pt_json_positive(rate->low), "promised_bytes_per_second",
                     pt_json_positive(rate->promised), "slowest", text_json(rate->slowest));
}

int pt_doctor_print_json(FILE *out, const struct pt_findings *findings, struct pt_error *error)
{
    json_t *list = json_array(), *facts = json_array(), *rates = json_array();
    for (int i = 0; i < findings->finding_count; i++)
        list = pt_json_append(list, finding_json(&findings->findings[i]));
    for (int i = 0; i < findings->fact_count; i++)
        facts = pt_json_append(facts, fact_json(&findings->facts[i]));
    for (int i = 0; i < findings->rate_count; i++)
        rates = pt_json_append(rates, rate_json(&findings->rates[i]));

    char summary[SUMMARY_SIZE];
    enum pt_verdict worst = pt_findings_worst(findings);
    json_t *root = json_pack("{si ss so so so so}", "format", 1, "verdict",
                             verdicts[worst == PT_UNCHECKED ? PT_SOUND : worst].key, "summary",
                             text_json(summarise(findings, summary)), "findings", list, "facts",
                             facts, "rates", rates);
    return pt_json_print(out, root, JSON_INDENT(2), error);
}
