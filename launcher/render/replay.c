#include "launcher/render/replay.h"

#include "common/arithmetic.h"
#include "common/table.h"
#include "common/text.h"
#include "planner/search/planner.h"

static void print_comparison(FILE *out, double predicted, double measured, int decimals)
{
    fprintf(out, " %10.*f", decimals, predicted);
    if (measured > 0)
        fprintf(out, " %9.*f %+5.0f%%", decimals, measured, 100 * (predicted / measured - 1));
    else
        fprintf(out, " %9s %6s", "-", "");
}

static const char *plain_id(const struct pt_run *run, char id[PT_RUN_TEXT_SIZE])
{
    snprintf(id, PT_RUN_TEXT_SIZE, "%s", run->id);
    return pt_make_plain(id);
}

static void print_runs(const struct pt_replay *replay, FILE *out)
{
    char id[PT_RUN_TEXT_SIZE];
    int width = pt_text_width("Run");
    for (int i = 0; i < replay->runs.count; i++)
        width = (int)pt_max(width, pt_text_width(plain_id(&replay->runs.runs[i], id)));
    fprintf(out, "  %-*s %10s %9s %6s %10s %9s %6s  %s\n", width, "Run", "Step (s)", "Measured",
            "Error", "Peak (GiB)", "Measured", "Error", "Fits");
    for (int i = 0; i < replay->runs.count; i++) {
        const struct pt_run *run = &replay->runs.runs[i];
        const struct pt_prediction *prediction = &replay->score.predictions[i];
        plain_id(run, id);
        fprintf(out, "  %s%*s", id, width - pt_text_width(id), "");
        print_comparison(out, prediction->step_seconds, run->step_seconds, 2);
        print_comparison(out, prediction->peak_memory / PT_GIB, run->peak_memory / PT_GIB, 1);
        fprintf(out, "  %s\n", prediction->fits ? "yes" : "no");
    }
}

static void add_errors(struct pt_table *table, const char *name, const struct pt_errors *errors)
{
    const struct pt_mean means[] = {errors->step, errors->left_out, errors->other, errors->memory};
    pt_table_cell(table, "%s", *name ? name : "(unnamed)");
    for (int i = 0; i < PT_COUNT(means); i++)
        if (means[i].count)
            pt_table_cell(table, "%4.1f%% of %d", 100 * pt_mean_value(means[i]), means[i].count);
        else
            pt_table_cell(table, "%s", "");
    pt_table_end_row(table);
}

static void print_errors(const struct pt_score *score, FILE *out)
{
    if (!score->rows.step.count && !score->rows.other.count && !score->rows.memory.count)
        return;
    struct pt_table table = {0};
    pt_table_row(&table, "Source|Step, 16-bit|Left out of the fit|Step, others|Memory");
    for (int i = 0; i < pt_min(score->source_count, PT_MOST_LEFT_OUT); i++)
        add_errors(&table, score->sources[i].name, &score->sources[i].errors);
    add_errors(&table, "Over rows", &score->rows);
    if (score->source_count > 1)
        add_errors(&table, "Over sources", &score->over_sources);
    fputs("\nMean errors\n", out);
    pt_table_print(&table, out);
}

void pt_report_replay_text(FILE *out, const struct pt_replay *replay)
{
    const struct pt_score *score = &replay->score;
    fputs("Predictions\n", out);
    print_runs(replay, out);
    print_errors(score, out);
    if (score->sweep_count)
        fputs("\nSweeps\n", out);
    for (int i = 0; i < score->sweep_count; i++) {
        const struct pt_sweep_score *sweep = &score->sweeps[i];
        pt_print_line(out, "  %s, %d runs: it picks %s, which is %.1f%% slower than the fastest",
                      sweep->chosen->model_name, sweep->runs, sweep->chosen->id, 100 * sweep->loss);
    }
    fputc('\n', out);
    if (score->ran)
        fprintf(out, "Predicted to fit: %d of the %d runs that were measured.\n",
                score->ran_and_fit, score->ran);
    if (score->others)
        fprintf(out, "Predicted not to fit: %d of the %d runs without a measurement.\n",
                score->others - score->others_fit, score->others);
}

void pt_report_fitted(FILE *out, const struct pt_calibration *fitted, const char *path)
{
    fputs("\nFitted\n", out);
    for (const struct pt_software *stack = fitted->stacks; stack < fitted->stacks + fitted->count;
         stack++)
        fprintf(out, "  %s, to %d runs: kernels %.3f, network %.3f, launches %.3f\n", stack->name,
                stack->runs, stack->constants[PT_KERNEL_SPEED], stack->constants[PT_NETWORK_SPEED],
                stack->constants[PT_LAUNCH_SPEED]);
    pt_print_line(out, "Plan with them through --calibration %s, or PENTAD_CALIBRATION.", path);
}
