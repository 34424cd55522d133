#include "planner/calibrate/setup.h"

#include <limits.h>

#include "common/arithmetic.h"

struct pt_cost_job pt_run_job(const struct pt_run_setup *setup, const struct pt_software *software)
{
    return (struct pt_cost_job){
        .model = &setup->model,
        .spec = &setup->spec,
        .device = &setup->device,
        .network = &setup->network,
        .software = software,
        .precision = setup->precision,
        .unfused_attention = setup->unfused_attention,
        .whole_sequences = setup->whole_sequences,
        .loss_scaling = setup->loss_scaling,
    };
}

static int predict_as(const struct pt_run_setup *setup, const struct pt_spec *spec,
                      const struct pt_software *software, struct pt_prediction *prediction,
                      struct pt_error *error)
{
    struct pt_cost_job job = pt_run_job(setup, software);
    job.spec = spec;
    return pt_predict(&job, prediction, error);
}

struct pt_software pt_run_software(const struct pt_run_setup *setup,
                                   const struct pt_calibration *calibration)
{
    return pt_software_named(calibration, setup->framework, setup->unfused_attention);
}

int pt_run_check(const struct pt_run_setup *setup, struct pt_error *error)
{
    struct pt_software software = pt_run_software(setup, &(struct pt_calibration){0});
    struct pt_prediction prediction;
    return predict_as(setup, &setup->spec, &software, &prediction, error);
}

struct pt_prediction pt_run_predict(const struct pt_run_setup *setup,
                                    const struct pt_software *software)
{
    static const struct {
        int zero;
        enum pt_recompute recompute;
    } choices[] = {
        {1, PT_RECOMPUTE_NONE},      {1, PT_RECOMPUTE_SELECTIVE}, {3, PT_RECOMPUTE_NONE},
        {3, PT_RECOMPUTE_SELECTIVE}, {1, PT_RECOMPUTE_FULL},      {3, PT_RECOMPUTE_FULL},
    };
    struct pt_prediction prediction = {0};
    struct pt_spec spec = setup->spec;
    struct pt_error unused;
    for (int i = 0; i < PT_COUNT(choices) && !prediction.fits; i++) {
        spec.zero = setup->spec.zero < 0 ? choices[i].zero : spec.zero;
        spec.recompute = setup->spec.recompute ? spec.recompute : choices[i].recompute;
        predict_as(setup, &spec, software, &prediction, &unused);
    }
    /* An open micro-batch doubles for as long as that fits and pays. */
    for (spec.mbs = 2; !setup->spec.mbs && spec.mbs <= spec.batch / spec.degrees.dp;
         spec.mbs *= 2) {
        struct pt_prediction larger;
        if (predict_as(setup, &spec, software, &larger, &unused) || !larger.fits ||
            larger.step_seconds >= prediction.step_seconds || spec.mbs > INT_MAX / 2)
            break;
        prediction = larger;
    }
    return prediction;
}
