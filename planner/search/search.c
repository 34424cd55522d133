/* Visits every factorisation of the world, and keeps the best few. settings.c scores each. */
#include "planner/search/search.h"

#include <math.h>

#include "common/arithmetic.h"
#include "planner/search/settings.h"
#include "topology/layout/stack.h"

enum { MAX_DIVISORS = 512 };

/* The shares of a device's memory that a layout may take. Our worker's need is known, not guessed.
 */
#define WORKER_SHARE 0.97
#define OTHERS_SHARE 0.92

struct search {
    const struct pt_query *query;
    struct pt_ranking *ranking;
    struct pt_contest contest;
    int divisor_count, divisors[MAX_DIVISORS]; /* of the world, ascending */
};

static int *degree_of(struct pt_degrees *degrees, enum pt_dimension dimension)
{
    int *const fields[PT_DIMENSION_COUNT] = {&degrees->tp, &degrees->cp, &degrees->dp, &degrees->pp,
                                             &degrees->ep};
    return fields[dimension];
}

bool pt_search_pin(struct pt_spec *spec, enum pt_dimension dimension, int degree)
{
    if (!pt_spec_is_open(spec, dimension))
        return *degree_of(&spec->degrees, dimension) == degree;
    spec->given[dimension] = true;
    *degree_of(&spec->degrees, dimension) = degree;
    return true;
}

static void rank_best(struct search *search)
{
    struct pt_ranking *ranking = search->ranking;
    double seconds = search->contest.best.prediction.step_seconds;
    int place = ranking->count < search->query->wanted ? ranking->count++ : ranking->count - 1;
    for (; place && seconds < PT_WORTHWHILE * ranking->best[place - 1].prediction.step_seconds;
         place--)
        ranking->best[place] = ranking->best[place - 1];
    ranking->best[place] = search->contest.best;
}

static void try_degrees(struct search *search, const struct pt_degrees *degrees)
{
    const struct pt_query *query = search->query;
    const struct pt_ranking *ranking = search->ranking;
    const struct pt_spec *spec = query->spec;
    double bar = ranking->count < query->wanted
                     ? INFINITY
                     : PT_WORTHWHILE * ranking->best[ranking->count - 1].prediction.step_seconds;
    search->contest.bar = bar;

    /* Whole experts, and then sliced ones, where the stack has both. */
    bool open = spec->automatic && !spec->etp && pt_model_experts(&query->planner->model) &&
                degrees->tp > 1;
    pt_settings_try(&search->contest, degrees, open ? 1 : spec->etp);
    if (open && (spec->stack == PT_STACK_MEGATRON || spec->stack == PT_STACK_DEEPSPEED))
        pt_settings_try(&search->contest, degrees, degrees->tp);
    if (search->contest.bar < bar)
        rank_best(search);
}

/* Tries each value of one degree, and goes on to the next. dp is what the first three leave. */
static void walk(struct search *search, struct pt_degrees degrees, int depth)
{
    static const enum pt_dimension order[] = {PT_CP, PT_TP, PT_PP, PT_EP};
    const struct pt_spec *spec = search->query->spec;
    int64_t replica = (int64_t)degrees.tp * degrees.cp * degrees.pp;
    if (spec->world % replica)
        return;
    if (depth == PT_COUNT(order)) {
        degrees.dp = (int)(spec->world / replica);
        if (!spec->degrees.dp || spec->degrees.dp == degrees.dp)
            try_degrees(search, &degrees);
        return;
    }
    if (!pt_spec_is_open(spec, order[depth])) {
        walk(search, degrees, depth + 1);
        return;
    }
    const struct pt_model *model = &search->query->planner->model;
    const int wholes[PT_DIMENSION_COUNT] = {[PT_TP] = model->specs[0].attention.heads,
                                            [PT_CP] = spec->seq,
                                            [PT_EP] = (int)pt_max(pt_model_experts(model), 1)};
    /* Interleaving rules out a single stage, which is then no reason worth giving for a failure. */
    int first = order[depth] == PT_PP && pt_spec_vpp(spec) > 1;
    for (int i = first; i < search->divisor_count; i++) {
        int degree = *degree_of(&degrees, order[depth]) = search->divisors[i];
        if (order[depth] == PT_PP ? degree <= model->layers : wholes[order[depth]] % degree == 0)
            walk(search, degrees, depth + 1);
    }
}

double pt_search_fill(const struct pt_spec *spec)
{
    return spec->stack == PT_STACK_PENTAD ? WORKER_SHARE : OTHERS_SHARE;
}

int pt_search(const struct pt_query *query, struct pt_ranking *ranking, struct pt_error *error)
{
    const struct pt_spec *spec = query->spec;
    struct search search = {
        .query = query,
        .ranking = ranking,
        .contest =
            {.query = query,
             .ranking = ranking,
             .fill = query->fill > 0 ? query->fill : pt_search_fill(spec),
             /* With no stack named, what is chosen must suit our worker, if what was given does. */
             .for_worker = !spec->stack && !pt_stack_check_worker(spec, error),
             .obstacle = error},
    };
    for (int divisor = 1; divisor <= spec->world && search.divisor_count < MAX_DIVISORS; divisor++)
        if (spec->world % divisor == 0)
            search.divisors[search.divisor_count++] = divisor;

    *ranking = (struct pt_ranking){0};
    error->status = PT_OK;
    walk(&search, spec->degrees, 0);
    if (!ranking->count && query->fill == 0 && ranking->leanest.prediction.fits) {
        search.contest.fill = 1;
        walk(&search, spec->degrees, 0);
    }
    if (ranking->scored)
        return 0;
    if (!error->status)
        return pt_refuse(error,
                         "the degrees that are given leave no way to divide the model among %d "
                         "ranks; give fewer of them",
                         spec->world);
    return -1;
}

int pt_search_check(const struct pt_model *model, struct pt_spec *spec, struct pt_error *error)
{
    int tp = spec->degrees.tp, cp = spec->degrees.cp;
    if (pt_model_check_degrees(model, &spec->degrees, error) ||
        pt_spec_resolve(spec, spec->world, error) || pt_stack_check_model(spec, model, error))
        return -1;
    if (model->learned_positions && spec->seq > model->positions)
        return pt_refuse(error,
                         "seq=%d is longer than the model's %d learned positions; use seq=%d",
                         spec->seq, model->positions, model->positions);
    int64_t parts = (int64_t)tp * cp;
    if ((cp > 1 && spec->seq % (2 * cp)) || spec->seq % parts)
        return pt_refuse(error, "seq=%d cannot be split by tp=%d and cp=%d; use a multiple of %lld",
                         spec->seq, tp, cp, 2 * (long long)parts);
    return 0;
}
