/* Whether it pays to mix kinds of device, as text and as JSON. */
#include "common/text.h"
#include "launcher/render/parts.h"

enum { VERDICT_SIZE = 128 + PT_NAMES_SIZE };

static const char *verdict_of(const struct pt_report *report, char text[VERDICT_SIZE])
{
    const struct pt_mixing *mixing = report->mixing;
    text[0] = '\0';
    if (mixing->leave_out)
        pt_append(text, VERDICT_SIZE, "Leaving out %s is better.", mixing->left_out);
    else if (!report->forecast->layout.prediction.fits)
        pt_append(text, VERDICT_SIZE, "This layout does not fit, nor does any on fewer kinds.");
    else if (mixing->over_fewer > 0)
        pt_append(text, VERDICT_SIZE, "Mixing kinds pays.");
    else
        pt_append(text, VERDICT_SIZE, "The job needs all its kinds.");
    if (mixing->bridged)
        pt_append(text, VERDICT_SIZE, " Across makers, this is not validated.");
    return text;
}

static void add_row(struct pt_table *table, const char *name, const char *more,
                    const struct pt_outcome *outcome)
{
    char brief[PT_SPEC_TEXT_SIZE];
    pt_table_cell(table, "%s%s", name, more);
    if (pt_outcome_fits(outcome)) {
        pt_report_brief(&outcome->layout.spec, brief, sizeof brief);
        pt_table_cell(table, "%d", outcome->layout.spec.world);
        pt_table_cell(table, "%s", pt_figure(outcome->layout.prediction.tokens_per_second).text);
        pt_table_cell(table, "%s", brief);
    } else {
        table->column = 3;
        pt_table_cell(table, "%s", *outcome->remark ? outcome->remark : "does not fit");
    }
    pt_table_end_row(table);
}

void pt_report_mixing(FILE *out, const struct pt_report *report)
{
    const struct pt_mixing *mixing = report->mixing;
    char verdict[VERDICT_SIZE];
    fputc('\n', out);
    pt_print_line(out, "%s", verdict_of(report, verdict));
    if (mixing->efficiency > 0)
        fprintf(out, "  Predicted efficiency: %.0f%% of the sum of what each kind reaches alone\n",
                100 * mixing->efficiency);
    else
        fputs("  No efficiency can be given, since not all of the jobs below can run\n", out);
    if (mixing->over_even > 0)
        fprintf(out, "  Gain over the even split: %.2f times\n", mixing->over_even);
    if (mixing->over_fewer > 0)
        pt_print_line(out, "  Gain over leaving out %s: %.2f times", mixing->left_out,
                      mixing->over_fewer);

    struct pt_table table = {0};
    pt_table_row(&table, "job|ranks|tokens/s|layout");
    add_row(&table, "this plan", "",
            &(struct pt_outcome){.runs = true, .layout = report->forecast->layout});
    add_row(&table, "even split", "", &mixing->even);
    for (int kind = 0; kind < mixing->count; kind++)
        add_row(&table, mixing->alone[kind].name, " alone", &mixing->alone[kind]);
    if (mixing->count > 2)
        add_row(&table, "without ", mixing->left_out, &mixing->fewer);
    fputc('\n', out);
    pt_table_print(&table, out);
}

json_t *pt_report_mixing_json(const struct pt_report *report)
{
    const struct pt_mixing *mixing = report->mixing;
    char verdict[VERDICT_SIZE];
    json_t *alone = json_array();
    for (int kind = 0; kind < mixing->count; kind++)
        alone = pt_json_append(alone, pt_json_outcome(&mixing->alone[kind]));
    return json_pack(
        "{so so so so sb sb so so so so}", "efficiency", pt_json_positive(mixing->efficiency),
        "gain_over_even", pt_json_positive(mixing->over_even), "gain_over_fewer",
        pt_json_positive(mixing->over_fewer), "left_out", pt_json_text(mixing->left_out),
        "leave_out", mixing->leave_out, "across_makers", mixing->bridged, "verdict",
        pt_json_text(verdict_of(report, verdict)), "alone", alone, "even",
        pt_json_outcome(&mixing->even), "fewer", pt_json_outcome(&mixing->fewer));
}
