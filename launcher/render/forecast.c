/* The planner's part of the text report. */
#include <string.h>

#include "common/table.h"
#include "common/text.h"
#include "launcher/render/parts.h"
#include "topology/layout/stack_args.h"

static void print_breakdown(FILE *out, const struct pt_prediction *prediction)
{
    struct pt_time_part times[PT_TIME_PARTS];
    struct pt_memory_part bytes[PT_MEMORY_PARTS];
    pt_time_parts(&prediction->time, times);
    pt_memory_parts(&prediction->memory, bytes);
    struct pt_table table = {0};
    pt_table_row(&table, "time|seconds|share|  memory|GiB");
    for (int time = 0, part = 0;; time++, part++) {
        while (time < PT_TIME_PARTS && times[time].seconds <= 0)
            time++;
        if (time >= PT_TIME_PARTS && part >= PT_MEMORY_PARTS)
            break;
        if (time < PT_TIME_PARTS) {
            pt_table_cell(&table, "%s", times[time].name);
            pt_table_cell(&table, "%s", pt_figure(times[time].seconds).text);
            pt_table_cell(&table, "%.1f%%", 100 * times[time].seconds / prediction->step_seconds);
        }
        table.column = 3;
        if (part < PT_MEMORY_PARTS) {
            pt_table_cell(&table, "  %s", bytes[part].name);
            pt_table_cell(&table, "%s", pt_figure(bytes[part].bytes / PT_GIB).text);
        }
        pt_table_end_row(&table);
    }
    pt_table_print(&table, out);
}

static void print_prediction(FILE *out, const struct pt_forecast *forecast)
{
    const struct pt_planner *planner = &forecast->planner;
    const struct pt_prediction *prediction = &forecast->layout.prediction;
    fputc('\n', out);
    pt_print_line(out, "Prediction, not a measurement, for %s in %s, seq=%d,batch=%d",
                  planner->name, pt_precision_name(planner->precision), forecast->asked.seq,
                  forecast->asked.batch);
    fprintf(out, "A step takes %s s: %s tokens a second, %.0f%% MFU\n",
            pt_figure(prediction->step_seconds).text, pt_figure(prediction->tokens_per_second).text,
            100 * prediction->utilisation);
    fprintf(out, "It %s: %s GiB of %s at the peak", prediction->fits ? "fits" : "DOES NOT FIT",
            pt_figure(prediction->peak_memory / PT_GIB).text,
            pt_figure(prediction->capacity / PT_GIB).text);
    if (prediction->headroom > 0)
        fprintf(out, ", and %s more must stay free", pt_figure(prediction->headroom / PT_GIB).text);
    fputc('\n', out);
    if (forecast->gpus_needed)
        fprintf(out, "Nor does any other layout; %d GPUs would do\n", forecast->gpus_needed);
    fputc('\n', out);
    print_breakdown(out, prediction);
}

static void add_layout(struct pt_table *table, const struct pt_outcome *outcome)
{
    char brief[PT_SPEC_TEXT_SIZE] = "";
    if (outcome->runs)
        pt_report_brief(&outcome->layout.spec, brief, sizeof brief);
    pt_table_cell(table, "%s", brief);
}

static void print_others(FILE *out, const struct pt_forecast *forecast)
{
    struct pt_table table = {0};
    pt_table_row(&table, "layout|step (s)|GiB|against this plan");
    for (int i = 0; i < forecast->best_count; i++) {
        const struct pt_outcome *outcome = &forecast->best[i];
        add_layout(&table, outcome);
        pt_table_cell(&table, "%s", pt_figure(outcome->layout.prediction.step_seconds).text);
        pt_table_cell(&table, "%s",
                      pt_figure(outcome->layout.prediction.peak_memory / PT_GIB).text);
        pt_table_cell(&table, "%s", *outcome->remark ? outcome->remark : "chosen");
        pt_table_end_row(&table);
    }
    if (forecast->best_count) {
        fprintf(out, "\nThe best layouts%s, each on its own placement\n",
                forecast->asked.automatic ? "" : " that `auto` finds");
        pt_table_print(&table, out);
    }
    if (forecast->obvious_count)
        fputs("\nWhy not\n", out);
    for (int i = 0; i < forecast->obvious_count; i++)
        pt_print_line(out, "  %-33s  %s", forecast->obvious[i].name, forecast->obvious[i].remark);
}

static void print_budget(FILE *out, const struct pt_report *report)
{
    const struct pt_forecast *forecast = report->forecast;
    struct pt_bill bill = pt_report_bill(report);
    if (bill.steps > 0 || bill.price > 0)
        fprintf(out, "\nPredicted cost%s\n",
                forecast->layout.prediction.fits ? "" : ", if it fitted");
    if (bill.steps > 0)
        fprintf(out, "  %.4g tokens are %.0f steps: %s days, %s GPU-hours\n",
                report->budget->tokens, bill.steps, pt_figure(bill.days).text,
                pt_figure(bill.gpu_hours).text);
    if (bill.price > 0)
        fprintf(out, "  At %s a GPU-hour: %s%s%s per billion tokens\n",
                pt_in_dollars(bill.price).text, pt_in_dollars(bill.dollars).text,
                bill.dollars > 0 ? ", which is " : "",
                pt_in_dollars(bill.dollars_per_billion_tokens).text);

    struct pt_storage storage = pt_storage_of(&forecast->planner.model, &forecast->layout);
    fprintf(out,
            "\nStorage\n  Data is read at %s/s\n  A checkpoint is %s. One every %d minutes needs "
            "%s/s in the background,\n  or %s/s to stop training for only 1%% of the time\n",
            pt_in_bytes(storage.data_rate).text, pt_in_bytes(storage.checkpoint).text,
            PT_CHECKPOINT_MINUTES, pt_in_bytes(storage.background_rate).text,
            pt_in_bytes(storage.blocking_rate).text);
}

static void print_sweep(FILE *out, const struct pt_sweep *sweep, enum pt_sweep_kind kind)
{
    struct pt_table table = {0};
    bool whole_run = false;
    for (int i = 0; i < sweep->count; i++)
        whole_run |= sweep->points[i].bill.steps > 0;
    pt_table_cell(&table, "%s", pt_sweep_title(kind));
    pt_table_row(&table, whole_run ? "layout|tokens/s|MFU|days|GPU-hours|cost"
                                   : "layout|tokens/s|MFU|||per billion tokens");
    for (const struct pt_point *point = sweep->points; point < sweep->points + sweep->count;
         point++) {
        const struct pt_prediction *prediction = &point->outcome.layout.prediction;
        const struct pt_bill *bill = &point->bill;
        pt_table_cell(&table, "%s%s", point->outcome.name, point->planned ? " *" : "");
        if (pt_outcome_fits(&point->outcome)) {
            add_layout(&table, &point->outcome);
            pt_table_cell(&table, "%s", pt_figure(prediction->tokens_per_second).text);
            pt_table_cell(&table, "%.0f%%", 100 * prediction->utilisation);
            pt_table_cell(&table, "%s", whole_run ? pt_figure(bill->days).text : "");
            pt_table_cell(&table, "%s", whole_run ? pt_figure(bill->gpu_hours).text : "");
            pt_table_cell(
                &table, "%s",
                pt_in_dollars(whole_run ? bill->dollars : bill->dollars_per_billion_tokens).text);
        }
        table.column = PT_TABLE_COLUMNS - 1;
        pt_table_cell(&table, "%s", point->outcome.remark);
        pt_table_end_row(&table);
    }
    fputc('\n', out);
    pt_print_line(out, "Predicted sweep: %s. %s", pt_sweep_name(kind), sweep->verdict);
    pt_table_print(&table, out);
}

/* Quoted, so that they can be pasted into a shell. */
static void print_flags(FILE *out, const struct pt_report *report)
{
    const struct pt_spec *spec = &report->placement->spec;
    char flags[PT_STACK_ARGS_SIZE];
    if (!pt_stack_args(spec, report->forecast->planner.model.layers, flags) || !*flags)
        return;
    fprintf(out, "\nFlags for %s, as in PENTAD_STACK_ARGS\n ", pt_stack_name(spec->stack));
    for (char *rest = flags, *word; (word = strsep(&rest, " "));) {
        fputc(' ', out);
        pt_put_shell_word(out, word, strlen(word));
    }
    fputc('\n', out);
}

void pt_report_forecast(FILE *out, const struct pt_report *report)
{
    print_prediction(out, report->forecast);
    if (report->mixing)
        pt_report_mixing(out, report);
    print_others(out, report->forecast);
    print_flags(out, report);
    print_budget(out, report);
    for (int kind = 0; report->sweeps && kind < PT_SWEEP_COUNT; kind++)
        if (report->sweeps[kind].count)
            print_sweep(out, &report->sweeps[kind], (enum pt_sweep_kind)kind);
}
