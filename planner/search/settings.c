/*
 * Three facts cut the walk short. A larger micro-batch never takes less memory, or leaves a shorter
 * bubble. Recomputing never takes less time. No ZeRO stage or schedule shortens the layers' work.
 * They hold for a split that is chosen for speed alone, so memory limits one only as a last step.
 */
#include "planner/search/settings.h"

#include <math.h>

#include "common/arithmetic.h"
#include "topology/layout/stack.h"

enum { MAX_CHOICES = 24, MAX_VPP = 8, MAX_MBS = 256 };

/* How far those facts may be off, since settings shift layers and transfers a little. */
#define FLOOR_SLACK 0.98

/* A pipeline's choice is its number of chunks, or this. */
enum { ZERO_BUBBLE = 0 };

struct choices {
    int count, values[MAX_CHOICES];
};

struct search {
    struct pt_contest *contest;
    struct pt_network network;
    struct choices zeros, recomputes, pipelines, sizes;
    double floors[MAX_CHOICES]; /* by size: the fewest seconds that a step can take, or 0 */
    double least_floor;
    struct pt_partition split, shares; /* as each trial starts out: scoring resolves "auto" */
    struct pt_candidate trial;
};

static bool can_run(struct search *search, struct pt_spec *spec)
{
    spec->split = search->split;
    spec->shares = search->shares;
    struct pt_error later,
        *error = search->contest->obstacle->status ? &later : search->contest->obstacle;
    return !pt_search_check(&search->contest->query->planner->model, spec, error) &&
           !(search->contest->for_worker && pt_stack_check_worker(spec, error));
}

enum settled { DEGREES, ZERO, PIPELINE };

/* Whether the trial might run, so far as it is settled. A refusal costs more than a prediction. */
static bool might_run(struct search *search, enum settled settled)
{
    const struct pt_spec *open = search->contest->query->spec;
    struct pt_spec spec = search->trial.spec;
    spec.automatic = open->automatic;
    for (int dimension = 0; dimension < PT_DIMENSION_COUNT; dimension++)
        spec.given[dimension] = true;
    spec.mbs = open->mbs;
    spec.recompute = open->recompute;
    if (settled < PIPELINE) {
        spec.schedule = open->schedule;
        spec.vpp = open->vpp;
    }
    if (settled < ZERO)
        spec.zero = open->zero;
    return can_run(search, &spec);
}

static double fullness(const struct pt_candidate *candidate)
{
    return candidate->prediction.peak_memory / candidate->prediction.capacity;
}

/* Scores the trial. False if it cannot run. `fill` is pt_cost_job's. */
static bool score(struct search *search, double fill)
{
    struct pt_candidate *trial = &search->trial;
    if (!can_run(search, &trial->spec) ||
        pt_planner_score(search->contest->query->planner,
                         (struct pt_scoring){.network = &search->network, .fill = fill}, trial,
                         search->contest->obstacle))
        return false;

    struct pt_ranking *ranking = search->contest->ranking;
    if (!ranking->scored++ || fullness(trial) < fullness(&ranking->leanest))
        ranking->leanest = *trial;
    return true;
}

static bool fits(const struct search *search)
{
    return search->trial.prediction.fits && fullness(&search->trial) <= search->contest->fill;
}

static void set_pipeline(struct search *search, int choice)
{
    struct pt_spec *spec = &search->trial.spec;
    if (spec->degrees.pp == 1 || !search->contest->query->spec->automatic)
        return;
    spec->vpp = choice > 1 ? choice : 0;
    spec->schedule = choice > 1              ? PT_SCHEDULE_INTERLEAVED
                     : choice == ZERO_BUBBLE ? PT_SCHEDULE_ZERO_BUBBLE
                                             : PT_SCHEDULE_1F1B;
}

static double floor_of(const struct pt_step_time *time)
{
    return FLOOR_SLACK *
           (time->compute + time->exposed[PT_TP] + time->exposed[PT_CP] + time->exposed[PT_EP]);
}

/* Recomputes no more than it must. False if no larger size can win either. */
static bool try_size(struct search *search, int size)
{
    const struct pt_prediction *prediction = &search->trial.prediction;
    bool too_large = false;
    search->trial.spec.mbs = search->sizes.values[size];
    for (int i = 0; i < search->recomputes.count && search->floors[size] < search->contest->bar;
         i++) {
        search->trial.spec.recompute = (enum pt_recompute)search->recomputes.values[i];
        if (!score(search, 0))
            continue;
        /* A larger micro-batch may run the layers faster, but its bubble is no shorter. */
        if (prediction->step_seconds >= search->contest->bar)
            return FLOOR_SLACK * prediction->time.bubble + search->least_floor <
                   search->contest->bar;
        bool limited = !fits(search) && search->split.measured;
        if (limited && !score(search, search->contest->fill))
            continue;
        if (fits(search) && prediction->step_seconds < search->contest->bar) {
            search->contest->best = search->trial;
            search->contest->bar = PT_WORTHWHILE * prediction->step_seconds;
            if (!limited)
                return true;
        }
        too_large = !fits(search) && i == search->recomputes.count - 1;
    }
    return !too_large;
}

/* Whether even the leanest settings are too large at this ZeRO stage. */
static bool is_hopeless(struct search *search)
{
    set_pipeline(search, search->pipelines.values[0]);
    search->trial.spec.mbs = search->sizes.values[0];
    search->trial.spec.recompute =
        (enum pt_recompute)search->recomputes.values[search->recomputes.count - 1];
    return score(search, search->contest->fill) && !fits(search);
}

static void find_floors(struct search *search)
{
    struct pt_candidate *trial = &search->trial;
    trial->spec.recompute = (enum pt_recompute)search->recomputes.values[0];
    search->least_floor = INFINITY;
    for (int size = 0; size < search->sizes.count; size++) {
        trial->spec.mbs = search->sizes.values[size];
        search->floors[size] = score(search, 0) ? floor_of(&trial->prediction.time) : 0;
        search->least_floor = fmin(search->least_floor, search->floors[size]);
    }
}

static void try_settings(struct search *search)
{
    for (int zero = 0; zero < search->zeros.count && search->least_floor < search->contest->bar;
         zero++) {
        search->trial.spec.zero = search->zeros.values[zero];
        if (!might_run(search, ZERO) || is_hopeless(search))
            continue;
        if (search->least_floor == 0)
            find_floors(search);
        for (int pipeline = 0;
             pipeline < search->pipelines.count && search->least_floor < search->contest->bar;
             pipeline++) {
            set_pipeline(search, search->pipelines.values[pipeline]);
            if (!might_run(search, PIPELINE))
                continue;
            for (int size = 0; size < search->sizes.count && try_size(search, size); size++)
                continue;
        }
    }
}

static void offer(struct choices *choices, int value, bool wanted)
{
    if (wanted && choices->count < MAX_CHOICES)
        choices->values[choices->count++] = value;
}

static struct choices list_pipelines(const struct pt_spec *spec, int stages, int layers)
{
    if (!spec->automatic || stages == 1 || spec->vpp > 1)
        return (struct choices){1, {spec->vpp}};
    struct choices choices = {0};
    bool any = !spec->schedule, interleaves = spec->schedule == PT_SCHEDULE_INTERLEAVED;
    offer(&choices, 1, any || spec->schedule == PT_SCHEDULE_1F1B);
    offer(&choices, ZERO_BUBBLE, any || spec->schedule == PT_SCHEDULE_ZERO_BUBBLE);
    offer(&choices, 2, interleaves); /* even with too few layers, which the check then names */
    for (int vpp = interleaves ? 3 : 2; vpp <= pt_min(MAX_VPP, layers / stages); vpp++)
        offer(&choices, vpp, interleaves || (any && !spec->vpp));
    return choices;
}

static void list_settings(struct search *search, const struct pt_degrees *degrees)
{
    const struct pt_spec *spec = search->contest->query->spec;
    search->zeros = spec->automatic && spec->zero < 0 ? (struct choices){4, {1, 0, 2, 3}}
                                                      : (struct choices){1, {spec->zero}};
    search->recomputes =
        spec->automatic && !spec->recompute
            ? (struct choices){3, {PT_RECOMPUTE_NONE, PT_RECOMPUTE_SELECTIVE, PT_RECOMPUTE_FULL}}
            : (struct choices){1, {(int)spec->recompute}};
    search->pipelines =
        list_pipelines(spec, degrees->pp, search->contest->query->planner->model.layers);

    bool open = spec->automatic && !spec->mbs;
    int sequences = spec->batch / degrees->dp;
    int whole = pt_partition_given(&search->shares) ? spec->batch : sequences;
    search->sizes = (struct choices){1, {open ? 1 : spec->mbs}};
    for (int mbs = 2; open && mbs <= pt_min(sequences, MAX_MBS); mbs++)
        offer(&search->sizes, mbs, whole % mbs == 0);
}

static void try_division(struct pt_contest *contest, const struct pt_spec *divided)
{
    const struct pt_query *query = contest->query;
    const struct pt_degrees *degrees = &divided->degrees;
    struct search *search = &(struct search){.contest = contest,
                                             .split = divided->split,
                                             .shares = divided->shares,
                                             .trial.spec = *divided};
    struct pt_spec *spec = &search->trial.spec;
    /* The two commonest refusals need not be put into words more than once. */
    int alike = pt_partition_given(&spec->shares) ? 1 : degrees->dp;
    bool divides = spec->batch % (alike * pt_max(spec->mbs, 1)) == 0 &&
                   pt_stage_size(degrees) % ((int64_t)pt_spec_etp(spec) * degrees->ep) == 0;
    if (!divides && !search->contest->obstacle->status)
        can_run(search, spec);
    if (!divides || !might_run(search, DEGREES))
        return;
    search->network =
        query->network ? *query->network : pt_network_assume(&query->planner->wiring, spec);
    list_settings(search, degrees);
    try_settings(search);
}

/* Where the kinds would meet. What is chosen for a user never lets them do so inside a group. */
static enum pt_meeting meeting_of(struct pt_contest *contest, const struct pt_spec *spec)
{
    struct pt_gpu_kinds kinds;
    struct pt_arrangement arrangement;
    struct pt_error later, *error = contest->obstacle->status ? &later : contest->obstacle;
    if (pt_stage_size(&spec->degrees) % ((int64_t)pt_spec_etp(spec) * spec->degrees.ep))
        return PT_MEET_NOWHERE; /* for try_division() to refuse */
    if (pt_planner_arrange(contest->query->planner, spec, &kinds, &arrangement, error))
        return PT_MEET_INSIDE;
    if (arrangement.meeting == PT_MEET_INSIDE)
        pt_refuse_kinds(&kinds, spec, error);
    return arrangement.meeting;
}

void pt_settings_try(struct pt_contest *contest, const struct pt_degrees *degrees, int etp)
{
    const struct pt_query *query = contest->query;
    struct pt_spec spec = *query->spec;
    bool divides = spec.automatic && query->planner->divides && !query->network;
    spec.automatic = false;
    spec.degrees = *degrees;
    spec.etp = etp;
    if (query->spec->automatic && meeting_of(contest, &spec) == PT_MEET_INSIDE)
        return;
    spec.split.measured |= divides && degrees->pp > 1 && !spec.split.count;
    try_division(contest, &spec);

    /* Shares change the arrangement and rule out ZeRO-2 and 3, and so are a trial of their own. */
    if (!divides || degrees->dp == 1 || pt_partition_given(&spec.shares))
        return;
    spec.shares.measured = true;
    enum pt_meeting meeting = meeting_of(contest, &spec);
    if (meeting == PT_MEET_REPLICAS || meeting == PT_MEET_BOTH || spec.batch % degrees->dp)
        try_division(contest, &spec);
}
