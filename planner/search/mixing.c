#include "planner/search/mixing.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

static double speed_of(const struct pt_outcome *outcome)
{
    return pt_outcome_fits(outcome) ? outcome->layout.prediction.tokens_per_second : 0;
}

/* The same job on `count` kinds from `first`, which may divide their work as freely as the mix. */
static void try_kinds(struct pt_outcome *outcome, const struct pt_forecast *forecast, int first,
                      int count)
{
    struct pt_planner planner = forecast->planner;
    struct pt_spec spec = pt_forecast_reopen(forecast->asked);
    spec.world = pt_planner_keep(&planner, first, count);
    snprintf(outcome->name, sizeof outcome->name, "%.*s", (int)sizeof outcome->name - 1,
             planner.name);
    pt_outcome_find(outcome, &planner, &spec);
    if (outcome->runs || !forecast->assumed_batch)
        return;
    spec.batch = 0;
    pt_planner_assume_sizes(&planner.model, &spec);
    pt_outcome_find(outcome, &planner, &spec);
}

static void offer_fewer(struct pt_mixing *mixing, const struct pt_planner *planner,
                        const struct pt_outcome *outcome, int first, int count)
{
    if (*mixing->left_out && speed_of(outcome) <= speed_of(&mixing->fewer))
        return;
    mixing->fewer = *outcome;
    mixing->left_out[0] = '\0';
    for (int kind = 0; kind < mixing->count; kind++)
        if (kind < first || kind >= first + count)
            pt_append(mixing->left_out, sizeof mixing->left_out, "%s%s",
                      *mixing->left_out ? " + " : "", planner->fleets[kind].device.name);
}

static void try_even(struct pt_outcome *outcome, const struct pt_forecast *forecast)
{
    struct pt_planner planner = forecast->planner;
    struct pt_spec spec = forecast->asked;
    if (!pt_partition_given(&forecast->layout.spec.split) &&
        !pt_partition_given(&forecast->layout.spec.shares) && forecast->layout.prediction.fits) {
        *outcome = (struct pt_outcome){.runs = true, .layout = forecast->layout};
        return;
    }
    planner.divides = false;
    spec.split = spec.shares = (struct pt_partition){0};
    pt_outcome_find(outcome, &planner, &spec);
}

static double ratio(double speed, double other)
{
    return other > 0 ? speed / other : 0;
}

void pt_mixing_judge(struct pt_mixing *mixing, const struct pt_forecast *forecast)
{
    const struct pt_planner *planner = &forecast->planner;
    const struct pt_prediction *prediction = &forecast->layout.prediction;
    memset(mixing, 0, sizeof *mixing);
    if (planner->kinds.count == 1)
        return;
    mixing->count = planner->kinds.count;
    mixing->bridged = pt_planner_is_bridged(planner);

    double sum = 0, speed = prediction->fits ? prediction->tokens_per_second : 0;
    bool all_fit = true;
    for (int kind = 0; kind < mixing->count; kind++) {
        try_kinds(&mixing->alone[kind], forecast, kind, 1);
        offer_fewer(mixing, planner, &mixing->alone[kind], kind, 1);
        sum += speed_of(&mixing->alone[kind]);
        all_fit &= pt_outcome_fits(&mixing->alone[kind]);
    }
    for (int count = 2; count < mixing->count; count++) {
        struct pt_outcome fastest = {0};
        try_kinds(&fastest, forecast, 0, count);
        offer_fewer(mixing, planner, &fastest, 0, count);
    }
    try_even(&mixing->even, forecast);
    mixing->efficiency = all_fit ? ratio(speed, sum) : 0;
    mixing->over_even = ratio(speed, speed_of(&mixing->even));
    mixing->over_fewer = ratio(speed, speed_of(&mixing->fewer));
    mixing->leave_out = speed_of(&mixing->fewer) > speed;
}
