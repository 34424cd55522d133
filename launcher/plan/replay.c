#include "launcher/plan/replay.h"

#include "common/arithmetic.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/render/report.h"
#include "planner/calibrate/calibrate.h"

struct replay {
    struct pt_runs runs;
    struct pt_calibration calibration;
    struct pt_score score;
};

static void add_comparison(struct pt_table *table, double predicted, double measured, int decimals)
{
    pt_table_cell(table, "%.*f", decimals, predicted);
    if (measured > 0)
        pt_table_cell(table, "%.*f|%+.0f%%", decimals, measured, 100 * (predicted / measured - 1));
    else
        pt_table_cell(table, "-|");
}

static void print_runs(const struct replay *replay, FILE *out)
{
    struct pt_table table = {.uncut = true};
    pt_table_row(&table, "Run|>Step (s)|>Measured|>Error|>Peak (GiB)|>Measured|>Error|Fits");
    for (int i = 0; i < replay->runs.count; i++) {
        const struct pt_run *run = &replay->runs.runs[i];
        const struct pt_prediction *prediction = &replay->score.predictions[i];
        pt_table_cell(&table, "%s", run->id);
        add_comparison(&table, prediction->step_seconds, run->step_seconds, 2);
        add_comparison(&table, prediction->peak_memory / PT_GIB, run->peak_memory / PT_GIB, 1);
        pt_table_row(&table, "%s", prediction->fits ? "yes" : "no");
    }
    pt_table_print(&table, out);
}

static void add_errors(struct pt_table *table, const char *name, const struct pt_errors *errors)
{
    const struct pt_mean means[] = {errors->step, errors->left_out, errors->other, errors->memory};
    pt_table_cell(table, "%s", *name ? name : "(unnamed)");
    for (int i = 0; i < PT_COUNT(means); i++)
        if (means[i].count)
            pt_table_cell(table, "%4.1f%% of %d", 100 * pt_mean_value(means[i]), means[i].count);
        else
            table->column++;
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

static void print_replay(FILE *out, const struct replay *replay)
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

/* The constants that were fitted, and written to `path`. */
static void print_fitted(FILE *out, const struct pt_calibration *fitted, const char *path)
{
    fputs("\nFitted\n", out);
    for (const struct pt_software *stack = fitted->stacks; stack < fitted->stacks + fitted->count;
         stack++)
        fprintf(out, "  %s, to %d runs: kernels %.3f, network %.3f, launches %.3f\n", stack->name,
                stack->runs, stack->constants[PT_KERNEL_SPEED], stack->constants[PT_NETWORK_SPEED],
                stack->constants[PT_LAUNCH_SPEED]);
    pt_print_line(out, "Plan with them through --calibration %s, or PENTAD_CALIBRATION.", path);
}

static json_t *time_json(const struct pt_step_time *time)
{
    const double *exposed = time->exposed;
    return json_pack("{sf s{sf sf sf sf sf} sf sf}", "compute", time->compute, "exposed", "tp",
                     exposed[PT_TP], "cp", exposed[PT_CP], "dp", exposed[PT_DP], "pp",
                     exposed[PT_PP], "ep", exposed[PT_EP], "bubble", time->bubble, "optimizer",
                     time->optimizer);
}

/* No measurement appears here, so that two tables of the same runs give the same list. */
static json_t *run_json(const struct replay *replay, int index)
{
    const struct pt_run *run = &replay->runs.runs[index];
    const struct pt_prediction *prediction = &replay->score.predictions[index];
    struct pt_software software = pt_run_software(&run->setup, &replay->calibration);
    const struct pt_breakdown parts = pt_breakdown_of(prediction);
    return json_pack("{so sf sf sf sb so so so so}", "id", pt_json_text(run->id), "step_seconds",
                     prediction->step_seconds, "peak_memory_gib", prediction->peak_memory / PT_GIB,
                     "headroom_gib", prediction->headroom / PT_GIB, "fits", prediction->fits,
                     "device", pt_json_text(run->setup.device.name), "stack",
                     pt_json_text(software.name), "seconds", time_json(&prediction->time),
                     "memory_gib", pt_parts_json(parts.gib, PT_MEMORY_PARTS));
}

static json_t *mean_json(struct pt_mean mean)
{
    return json_pack("{si so}", "count", mean.count, "error",
                     mean.count ? json_real(pt_mean_value(mean)) : json_null());
}

static json_t *errors_json(const struct pt_errors *errors)
{
    return json_pack("{so so so so}", "step", mean_json(errors->step), "left_out",
                     mean_json(errors->left_out), "other", mean_json(errors->other), "memory",
                     mean_json(errors->memory));
}

static json_t *score_json(const struct pt_score *score)
{
    json_t *sources = json_array(), *sweeps = json_array();
    for (int i = 0; i < score->source_count; i++)
        sources = pt_json_append(sources, json_pack("{so so}", "source",
                                                    pt_json_text(score->sources[i].name), "errors",
                                                    errors_json(&score->sources[i].errors)));
    for (int i = 0; i < score->sweep_count; i++) {
        const struct pt_sweep_score *sweep = &score->sweeps[i];
        sweeps = pt_json_append(sweeps,
                                json_pack("{si so so sf}", "runs", sweep->runs, "chosen",
                                          pt_json_text(sweep->chosen->id), "fastest",
                                          pt_json_text(sweep->fastest->id), "loss", sweep->loss));
    }
    return json_pack("{so so so so s{si si} s{si si}}", "over_rows", errors_json(&score->rows),
                     "over_sources", errors_json(&score->over_sources), "sources", sources,
                     "sweeps", sweeps, "measured", "count", score->ran, "fit", score->ran_and_fit,
                     "unmeasured", "count", score->others, "fit", score->others_fit);
}

static json_t *replay_json(const struct replay *replay)
{
    json_t *runs = json_array();
    for (int i = 0; i < replay->runs.count; i++)
        runs = pt_json_append(runs, run_json(replay, i));
    return json_pack("{si so so}", "format", 1, "runs", runs, "score", score_json(&replay->score));
}

/* Writes the fitted stacks, and predicts with them from here on. */
static int calibrate(const struct pt_replay_request *request, struct replay *replay,
                     struct pt_calibration *fitted, struct pt_error *error)
{
    if (pt_calibration_fit(&replay->runs, NULL, fitted, error))
        return -1;
    if (!fitted->count)
        return pt_refuse(error,
                         "%s has no framework with %d runs that give step_seconds and "
                         "micro_batch; measure more before calibrating",
                         request->runs, PT_FEWEST_RUNS);
    for (int i = 0; i < fitted->count; i++)
        if (pt_calibration_put(&replay->calibration, &fitted->stacks[i], error))
            return -1;
    return pt_calibration_write(request->calibrate, fitted, error);
}

static int report(const struct pt_replay_request *request, struct replay *replay, FILE *out,
                  struct pt_error *error)
{
    struct pt_calibration fitted = {0};
    if (pt_calibration_read(request->calibration, &replay->calibration, error) ||
        (request->calibrate && calibrate(request, replay, &fitted, error)) ||
        pt_score_runs(&replay->runs, &replay->calibration, &replay->score, error))
        return -1;
    if (request->json)
        return pt_json_print(out, replay_json(replay), JSON_INDENT(2) | JSON_REAL_PRECISION(6),
                             error);
    print_replay(out, replay);
    if (request->calibrate)
        print_fitted(out, &fitted, request->calibrate);
    return 0;
}

int pt_replay_command(const struct pt_replay_request *request, FILE *out, struct pt_error *error)
{
    struct pt_device_types types;
    struct replay replay = {0};
    if (pt_device_types_read(request->devices, &types, error))
        return -1;
    int status = pt_runs_read(request->runs, &types, &replay.runs, error);
    pt_device_types_free(&types);
    if (!status)
        status = report(request, &replay, out, error);
    pt_score_free(&replay.score);
    pt_runs_free(&replay.runs);
    return status;
}
