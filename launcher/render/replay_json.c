#include "common/arithmetic.h"
#include "launcher/render/parts.h"
#include "launcher/render/replay.h"

static json_t *time_json(const struct pt_step_time *time)
{
    const double *exposed = time->exposed;
    return json_pack("{sf s{sf sf sf sf sf} sf sf}", "compute", time->compute, "exposed", "tp",
                     exposed[PT_TP], "cp", exposed[PT_CP], "dp", exposed[PT_DP], "pp",
                     exposed[PT_PP], "ep", exposed[PT_EP], "bubble", time->bubble, "optimizer",
                     time->optimizer);
}

/* No measurement appears here, so that two tables of the same runs give the same list. */
static json_t *run_json(const struct pt_replay *replay, int index)
{
    const struct pt_run *run = &replay->runs.runs[index];
    const struct pt_prediction *prediction = &replay->score.predictions[index];
    struct pt_software software = pt_run_software(&run->setup, &replay->calibration);
    return json_pack("{so sf sf sf sb so so so so}", "id", pt_json_text(run->id), "step_seconds",
                     prediction->step_seconds, "peak_memory_gib", prediction->peak_memory / PT_GIB,
                     "headroom_gib", prediction->headroom / PT_GIB, "fits", prediction->fits,
                     "device", pt_json_text(run->setup.device.name), "stack",
                     pt_json_text(software.name), "seconds", time_json(&prediction->time),
                     "memory_gib", pt_json_memory(&prediction->memory));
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

int pt_report_replay_json(FILE *out, const struct pt_replay *replay, struct pt_error *error)
{
    json_t *runs = json_array();
    for (int i = 0; i < replay->runs.count; i++)
        runs = pt_json_append(runs, run_json(replay, i));
    json_t *root =
        json_pack("{si so so}", "format", 1, "runs", runs, "score", score_json(&replay->score));
    if (!root)
        return pt_out_of_memory(error);
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(root);
    return pt_report_finish(out, error);
}
