#include "planner/search/outcome.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void pt_outcome_find(struct pt_outcome *outcome, const struct pt_planner *planner,
                     const struct pt_spec *spec)
{
    struct pt_ranking ranking;
    struct pt_error error;
    const struct pt_query query = {.planner = planner, .spec = spec, .wanted = 1};
    outcome->remark[0] = '\0';
    outcome->runs = !pt_search(&query, &ranking, &error);
    if (!outcome->runs) { /* the cause, without the fix */
        snprintf(outcome->remark, PT_REMARK_SIZE, "cannot run: %.*s",
                 (int)strcspn(error.message, ";"), error.message);
        return;
    }
    outcome->layout = ranking.count ? ranking.best[0] : ranking.leanest;
    if (!ranking.count)
        snprintf(outcome->remark, PT_REMARK_SIZE, "does not fit: needs %.0f GiB of %.0f",
                 ceil(pt_memory_needed(&ranking.leanest.prediction) / PT_GIB),
                 ranking.leanest.prediction.capacity / PT_GIB);
}

void pt_time_parts(const struct pt_step_time *time, struct pt_time_part parts[PT_TIME_PARTS])
{
    const struct pt_time_part all[PT_TIME_PARTS] = {
        {"compute", "compute", time->compute},
        {"tp", "tensor communication", time->exposed[PT_TP]},
        {"ep", "expert communication", time->exposed[PT_EP]},
        {"cp", "context communication", time->exposed[PT_CP]},
        {"dp", "data communication", time->exposed[PT_DP]},
        {"pp", "pipeline communication", time->exposed[PT_PP]},
        {"bubble", "pipeline bubble", time->bubble},
        {"optimizer", "optimizer", time->optimizer},
    };
    memcpy(parts, all, sizeof all);
}

void pt_memory_parts(const struct pt_footprint *memory,
                     struct pt_memory_part parts[PT_MEMORY_PARTS])
{
    const struct pt_memory_part all[PT_MEMORY_PARTS] = {
        {"weights", memory->weights},     {"gradients", memory->gradients},
        {"optimizer", memory->optimizer}, {"activations", memory->activations},
        {"reserve", memory->reserve},
    };
    memcpy(parts, all, sizeof all);
}

void pt_outcome_compare(struct pt_outcome *outcome, const struct pt_candidate *reference)
{
    const struct pt_candidate *layout = &outcome->layout;
    double ratio = layout->prediction.step_seconds / reference->prediction.step_seconds;
    if (fabs(ratio - 1) < 0.005) {
        snprintf(outcome->remark, PT_REMARK_SIZE, "as fast");
        return;
    }
    struct pt_time_part ours[PT_TIME_PARTS], theirs[PT_TIME_PARTS];
    pt_time_parts(&layout->prediction.time, ours);
    pt_time_parts(&reference->prediction.time, theirs);
    int cause = 0;
    double sign = ratio > 1 ? 1 : -1;
    for (int i = 1; i < PT_TIME_PARTS; i++)
        if (sign * (ours[i].seconds - theirs[i].seconds) >
            sign * (ours[cause].seconds - theirs[cause].seconds))
            cause = i;

    const struct pt_spec *slower = ratio > 1 ? &layout->spec : &reference->spec;
    const struct pt_spec *faster = ratio > 1 ? &reference->spec : &layout->spec;
    bool recomputes =
        slower->recompute == PT_RECOMPUTE_FULL && faster->recompute != PT_RECOMPUTE_FULL;
    const char *name = cause ? ours[cause].name : recomputes ? "recomputation" : "compute time";
    if (ratio >= 2)
        snprintf(outcome->remark, PT_REMARK_SIZE, "%.1f times as long: more %s", ratio, name);
    else
        snprintf(outcome->remark, PT_REMARK_SIZE, "%.0f%% %s %s", 100 * fabs(ratio - 1),
                 ratio > 1 ? "longer: more" : "shorter: less", name);
}
