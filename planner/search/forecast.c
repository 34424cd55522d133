#include "planner/search/forecast.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "model/tensors.h"
#include "topology/layout/stack.h"

enum { MAX_GPUS_TRIED = 1 << 18, MAX_RETRIES = 4 };

static int measure(const struct pt_forecast *forecast, const struct pt_planner_request *request,
                   const struct pt_spec *spec, struct pt_network *network, struct pt_error *error)
{
    struct pt_placement placement;
    struct pt_model_sizes sizes = pt_model_sizes_of(request->model);
    if (pt_place_model(spec, &sizes, request->hosts, request->host_count, &placement, error))
        return -1;
    int status = pt_network_measure(&forecast->planner.wiring, &placement, network, error);
    pt_placement_free(&placement);
    return status;
}

/*
 * Places a finalist, and chooses its settings again for the links that it really gets. Our worker's
 * own memory plan has the last word: if that is over the estimate, the search gets so much less.
 */
static int settle(const struct pt_forecast *forecast, const struct pt_planner_request *request,
                  struct pt_spec open, struct pt_candidate *finalist, struct pt_error *error)
{
    const struct pt_planner *planner = &forecast->planner;
    struct pt_network network;
    if (measure(forecast, request, &finalist->spec, &network, error))
        return -1;
    open.degrees = finalist->spec.degrees;
    open.etp = finalist->spec.etp;
    open.split.measured = finalist->spec.split.count && !open.split.count;
    open.shares.measured = finalist->spec.shares.count && !open.shares.count;
    for (int dimension = 0; dimension < PT_DIMENSION_COUNT; dimension++)
        open.given[dimension] = true;

    struct pt_query query = {.planner = planner, .spec = &open, .network = &network, .wanted = 1};
    for (int attempt = 0; attempt < MAX_RETRIES; attempt++) {
        struct pt_ranking ranking;
        if (pt_search(&query, &ranking, error))
            return -1;
        *finalist = ranking.count ? ranking.best[0] : ranking.leanest;
        double estimate = finalist->prediction.peak_memory;
        if (open.stack == PT_STACK_PENTAD &&
            pt_planner_score(planner, (struct pt_scoring){.network = &network, .exact = true},
                             finalist, error))
            return -1;
        if (finalist->prediction.fits || !ranking.count)
            break;
        query.fill = 0.99 * estimate / finalist->prediction.peak_memory;
    }
    return 0;
}

/* Keeps the list fastest first. A near tie goes to the one that came first. */
static void list(struct pt_forecast *forecast, const struct pt_candidate *candidate)
{
    double seconds = candidate->prediction.step_seconds / PT_WORTHWHILE;
    int place = forecast->best_count;
    while (place && seconds < forecast->best[place - 1].layout.prediction.step_seconds)
        place--;
    if (place == PT_MAX_LISTED)
        return;
    forecast->best_count = (int)pt_min(forecast->best_count + 1, PT_MAX_LISTED);
    memmove(&forecast->best[place + 1], &forecast->best[place],
            (size_t)(forecast->best_count - 1 - place) * sizeof *forecast->best);
    forecast->best[place] = (struct pt_outcome){.runs = true, .layout = *candidate};
}

/* If none fits, `leanest` is the one that comes nearest. */
static int find_best(struct pt_forecast *forecast, const struct pt_planner_request *request,
                     const struct pt_spec *open, struct pt_candidate *leanest,
                     struct pt_error *error)
{
    struct pt_ranking ranking;
    const struct pt_query query = {
        .planner = &forecast->planner, .spec = open, .wanted = PT_MAX_RANKED};
    if (pt_search(&query, &ranking, error)) {
        pt_error_prefix(error, "no layout of %d ranks can run; for example", open->world);
        return -1;
    }
    forecast->scored = ranking.scored;
    *leanest = ranking.leanest;

    /* One may fall here, under `strict` for instance. If all do, the best one's reason stands. */
    int fallen = 0;
    for (int i = 0; i < ranking.count; i++) {
        struct pt_error later;
        if (settle(forecast, request, *open, &ranking.best[i], fallen ? &later : error))
            fallen++;
        else if (ranking.best[i].prediction.fits)
            list(forecast, &ranking.best[i]);
        else
            *leanest = ranking.best[i];
    }
    return fallen && fallen == ranking.count ? -1 : 0;
}

/* The first of 2, 3, 4, 6, 8, 12... nodes that is more than there are, and enough. 0 if none is. */
static int count_gpus_needed(const struct pt_forecast *forecast, struct pt_spec open)
{
    int64_t node = forecast->planner.wiring.node_gpus;
    open.given[PT_DP] = false;
    open.degrees.dp = 0;
    for (int nodes = 2; nodes * node <= MAX_GPUS_TRIED; nodes += nodes / (nodes % 3 ? 2 : 3)) {
        struct pt_outcome outcome;
        open.world = (int)(nodes * node);
        if (open.world <= forecast->asked.world)
            continue;
        open.batch = forecast->assumed_batch ? 0 : open.batch;
        pt_planner_assume_sizes(&forecast->planner.model, &open);
        pt_outcome_find(&outcome, &forecast->planner, &open);
        if (pt_outcome_fits(&outcome))
            return open.world;
    }
    return 0;
}

static int choose(struct pt_forecast *forecast, const struct pt_planner_request *request,
                  struct pt_error *error)
{
    const struct pt_planner *planner = &forecast->planner;
    struct pt_candidate leanest;
    if (find_best(forecast, request, &forecast->asked, &leanest, error))
        return -1;
    if (forecast->best_count) {
        forecast->layout = forecast->best[0].layout;
        return 0;
    }
    char fix[128] = "no number of them would, so give fewer degrees or a shorter seq";
    const char *unit = planner->on_cpus ? "rank" : "GPU";
    int needed = count_gpus_needed(forecast, forecast->asked);
    if (needed)
        snprintf(fix, sizeof fix, "%d %ss would do, on %d nodes", needed, unit,
                 needed / planner->wiring.node_gpus);
    return pt_refuse(error,
                     "no layout fits on %d %s%s (%s): the leanest is predicted to need %.1f GiB of "
                     "%.1f; %s",
                     forecast->asked.world, unit, forecast->asked.world == 1 ? "" : "s",
                     planner->name, pt_memory_needed(&leanest.prediction) / PT_GIB,
                     leanest.prediction.capacity / PT_GIB, fix);
}

struct pt_spec pt_forecast_reopen(struct pt_spec spec)
{
    spec.automatic = true;
    spec.degrees = (struct pt_degrees){.tp = 1, .cp = 1, .pp = 1, .ep = 1};
    memset(spec.given, 0, sizeof spec.given);
    spec.etp = spec.mbs = spec.vpp = 0;
    spec.split = spec.shares = (struct pt_partition){0};
    spec.zero = -1;
    spec.recompute = PT_RECOMPUTE_UNSAID;
    spec.schedule = PT_SCHEDULE_UNSAID;
    return spec;
}

/* Predicts the layout that was asked for, and looks for better ones. */
static int judge(struct pt_forecast *forecast, const struct pt_planner_request *request,
                 struct pt_error *error)
{
    const struct pt_planner *planner = &forecast->planner;
    struct pt_candidate *layout = &forecast->layout, leanest;
    struct pt_network network;
    struct pt_error refusal;
    layout->spec = forecast->asked;
    if (pt_model_check_degrees(request->model, &layout->spec.degrees, error) ||
        pt_stack_check_model(request->spec, request->model, error) ||
        measure(forecast, request, request->spec, &network, error) ||
        pt_planner_score(
            planner,
            (struct pt_scoring){.network = &network, .fill = pt_search_fill(&layout->spec)}, layout,
            error))
        return -1;
    struct pt_candidate exact = *layout;
    if (layout->spec.stack == PT_STACK_PENTAD) {
        if (pt_planner_score(planner, (struct pt_scoring){.network = &network, .exact = true},
                             &exact, &refusal))
            pt_warn(&forecast->notes, "pentad-train would refuse this: %.300s", refusal.message);
        else
            *layout = exact;
    }

    struct pt_spec open = pt_forecast_reopen(forecast->asked);
    if (!find_best(forecast, request, &open, &leanest, &refusal) && !forecast->best_count &&
        !layout->prediction.fits)
        forecast->gpus_needed = count_gpus_needed(forecast, open);
    return 0;
}

/* Fills in what a prediction needs and the spec lacks, so that a job script says all of it. */
static void assume(struct pt_forecast *forecast)
{
    struct pt_spec *spec = &forecast->asked;
    char items[128] = "";
    pt_planner_assume_sizes(&forecast->planner.model, spec);
    if (forecast->assumed_seq)
        pt_append(items, sizeof items, ",seq=%d", spec->seq);
    if (forecast->assumed_batch)
        pt_append(items, sizeof items, ",batch=%d", spec->batch);

    /* Other frameworks have defaults of their own, such as Megatron's fp32. */
    bool foreign = spec->stack > PT_STACK_PENTAD, settled = foreign && !spec->automatic;
    if (settled && !spec->mbs)
        pt_append(items, sizeof items, ",mbs=%d", spec->mbs = 1);
    if (settled && spec->zero < 0) {
        spec->zero = spec->stack != PT_STACK_TORCHTITAN ? 1 : spec->degrees.pp > 1 ? 2 : 3;
        pt_append(items, sizeof items, ",zero=%d", spec->zero);
    }
    if (settled && !spec->recompute) {
        spec->recompute = PT_RECOMPUTE_NONE;
        pt_append(items, sizeof items, ",recompute=none");
    }
    if (foreign && !spec->dtype && !forecast->planner.on_cpus) {
        spec->dtype = PT_BF16;
        pt_append(items, sizeof items, ",dtype=bf16");
    }
    if (*items)
        pt_warn(&forecast->notes, "the prediction assumes %s; put the run's own in the layout",
                items + 1);
}

static void note_kinds(struct pt_forecast *forecast)
{
    const struct pt_planner *planner = &forecast->planner;
    if (pt_planner_is_bridged(planner))
        pt_warn(&forecast->notes, "predictions across makers are not validated: no such job has "
                                  "been measured, and the bridge's speed is assumed");
    if (pt_planner_is_bridged(planner) && pt_spec_is_foreign(&forecast->asked))
        pt_warn(&forecast->notes, "NCCL cannot reach another maker's GPU, so the framework needs "
                                  "a bridge of its own; the prediction assumes one like ours");
    const struct pt_gpu *other = NULL;
    for (int i = 0; i < planner->kinds.count && !planner->on_cpus; i++)
        if (planner->kinds.kinds[i].gpu && planner->kinds.kinds[i].gpu->vendor != PT_NVIDIA)
            other = planner->kinds.kinds[i].gpu;
    if (other && (pt_planner_is_bridged(planner) || forecast->asked.stack == PT_STACK_PENTAD))
        pt_warn(&forecast->notes,
                "pentad-train does not compute on %s GPUs; the prediction is for a backend that "
                "would",
                other->vendor == PT_AMD ? "AMD" : "Intel");
    if (forecast->asked.split.measured || forecast->asked.shares.measured)
        pt_warn(&forecast->notes, "the work is divided by the device table for this prediction; "
                                  "given split=auto or shares=auto, pentad-train measures instead");
}

static void note_hardware(struct pt_forecast *forecast)
{
    const struct pt_planner *planner = &forecast->planner;
    if (planner->stand_in)
        pt_warn(&forecast->notes,
                "the kind of GPU is not known, so the prediction assumes %s; name it with `pentad "
                "plan --device`, or add it to the table that PENTAD_DEVICES names",
                planner->device.name);
    note_kinds(forecast);
    if (planner->on_cpus)
        pt_warn(&forecast->notes, "times on CPUs rest on round figures, and only rank the layouts");
    if (forecast->asked.fp8 && forecast->asked.stack == PT_STACK_TORCHTITAN)
        pt_warn(&forecast->notes, "torchtitan has no flag for fp8; use a --config that has its "
                                  "Float8LinearConverter");
}

int pt_forecast_make(struct pt_forecast *forecast, const struct pt_planner_request *request,
                     struct pt_error *error)
{
    const struct pt_spec *spec = request->spec;
    *forecast = (struct pt_forecast){
        .asked = *spec, .assumed_seq = !spec->seq, .assumed_batch = !spec->batch};
    int64_t world = 0;
    for (int i = 0; i < request->host_count; i++)
        world += request->hosts[i].tasks;
    if (pt_spec_resolve(&forecast->asked, (int)pt_min(world, INT_MAX), error) ||
        pt_planner_init(&forecast->planner, request, error))
        return -1;
    assume(forecast);
    if (spec->automatic && spec->stack == PT_STACK_PENTAD &&
        pt_model_check_trainable(request->model, error)) {
        pt_error_prefix(error, "stack=pentad");
        return -1;
    }
    note_hardware(forecast);
    if (spec->automatic ? choose(forecast, request, error) : judge(forecast, request, error))
        return -1;
    for (int i = spec->automatic; i < forecast->best_count; i++)
        pt_outcome_compare(&forecast->best[i], &forecast->layout);
    if (spec->automatic)
        pt_forecast_try_obvious(forecast);
    return 0;
}
