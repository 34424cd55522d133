#include "launcher/plan/replay.h"

#include "launcher/render/replay.h"
#include "launcher/render/report.h"
#include "planner/calibrate/fit.h"

/* Writes the fitted stacks, and predicts with them from here on. */
static int calibrate(const struct pt_replay_request *request, struct pt_replay *replay,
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

static int report(const struct pt_replay_request *request, struct pt_replay *replay, FILE *out,
                  struct pt_error *error)
{
    struct pt_calibration fitted = {0};
    if (pt_calibration_read(request->calibration, &replay->calibration, error) ||
        (request->calibrate && calibrate(request, replay, &fitted, error)) ||
        pt_score_runs(&replay->runs, &replay->calibration, &replay->score, error))
        return -1;
    if (request->json)
        return pt_report_replay_json(out, replay, error);
    pt_report_replay_text(out, replay);
    if (request->calibrate)
        pt_report_fitted(out, &fitted, request->calibrate);
    return pt_report_finish(out, error);
}

int pt_replay_command(const struct pt_replay_request *request, FILE *out, struct pt_error *error)
{
    struct pt_device_kinds kinds;
    struct pt_replay replay = {0};
    if (pt_device_kinds_read(request->devices, &kinds, error))
        return -1;
    int status = pt_runs_read(request->runs, &kinds, &replay.runs, error);
    pt_device_kinds_free(&kinds);
    if (!status)
        status = report(request, &replay, out, error);
    pt_score_free(&replay.score);
    pt_runs_free(&replay.runs);
    return status;
}
