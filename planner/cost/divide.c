/* split=auto and shares=auto, from the cost model's times and memory. */
#include <math.h>

#include "common/arithmetic.h"
#include "common/load_balance.h"
#include "planner/cost/uneven.h"
#include "topology/layout/uneven.h"

/* Of stages that are alike, a later one holds fewer activations, and so should win a tie. */
#define LATER_STAGE_BIAS 1e-9

/* Layers for multi-token prediction come after the model's own. */
static void list_layers(struct pt_uneven *uneven)
{
    const struct pt_partition *split = &uneven->spec.split;
    const struct pt_terms *terms = &uneven->sides->terms;
    int pp = terms->by.pp, layers = terms->layers;
    for (int stage = 0; stage < pp; stage++)
        uneven->layers[stage] = layers / pp + (stage < pp - 1 && stage >= pp - 1 - layers % pp);
    for (int i = 0, stage = 0; i < split->count; i++)
        for (int repeat = split->runs[i].repeat; repeat-- && stage < pp;)
            uneven->layers[stage++] = split->runs[i].value;
    if (split->count)
        uneven->layers[pp - 1] += terms->model->prediction_layers;
}

/* The time of a stage as a line, through its turns with `layers` and with one more. */
static struct pt_taker time_stage(const struct pt_uneven *uneven, const struct pt_team *team,
                                  int stage, int layers)
{
    double turn = pt_uneven_turn(uneven, team, stage, layers).seconds;
    double each = pt_uneven_turn(uneven, team, stage, layers + 1).seconds - turn;
    return (struct pt_taker){.seconds = each, .overhead = turn / each - layers};
}

/* Memory grows in a line too. `scale` corrects the formula for activations. */
static int most_layers(const struct pt_uneven *uneven, const struct pt_terms *terms, int stage,
                       double scale)
{
    const struct pt_cost_job *job = terms->job;
    double bytes[2];
    for (int i = 0; i < 2; i++) {
        struct pt_stage_share share = pt_uneven_stage(uneven, stage, uneven->layers[0] + i);
        struct pt_footprint footprint = pt_stage_footprint(terms, &share);
        footprint.activations *= scale;
        bytes[i] = pt_footprint_total(&footprint);
    }
    double memory = job->device->memory;
    double room = fmin(job->fill * memory, memory - pt_headroom_bytes(terms));
    return (int)fmax(
        0, fmin(uneven->layers[0] + (room - bytes[0]) / (bytes[1] - bytes[0]), terms->layers));
}

/* Our worker's own plan is too slow to ask of each stage, so the first stage speaks for all. */
static void limit_stages(const struct pt_uneven *uneven, int most[PT_MOST_STAGES])
{
    const struct pt_mix *mix = uneven->mix;
    struct pt_terms terms = uneven->sides->terms;
    struct pt_stage_share first = pt_uneven_stage(uneven, 0, uneven->layers[0]);
    double scale = pt_stage_footprint(&terms, &first).activations;
    terms.by_formula = true;
    scale /= pt_stage_footprint(&terms, &first).activations;
    for (int stage = 0; stage < terms.by.pp; stage++) {
        for (const struct pt_team *team = mix->teams; team < mix->teams + mix->team_count; team++) {
            terms.job = &uneven->sides[team->kinds[stage]].job;
            most[stage] = (int)pt_min(most[stage], most_layers(uneven, &terms, stage, scale));
        }
    }
}

static int refuse_runs(struct pt_error *error)
{
    return pt_refuse(error,
                     "the work would change over %d times from one stage or replica to the next; "
                     "use fewer stages, or give split and shares",
                     PT_MOST_RUNS);
}

/* A stage goes at the pace of the team that spends longest in it. `teams` has their shares. */
static int divide_layers(struct pt_uneven *uneven, const struct pt_taker *teams, const int *most,
                         struct pt_error *error)
{
    const struct pt_terms *terms = &uneven->sides->terms;
    int pp = terms->by.pp, layers = terms->model->layers;
    struct pt_taker stages[PT_MOST_STAGES], line = {0};
    for (int stage = 0; stage < pp; stage++)
        stages[stage] = (struct pt_taker){.copies = 1, .items = terms->vpp, .most = most[stage]};
    for (int i = 0; i < uneven->mix->team_count; i++) {
        const struct pt_team *team = &uneven->mix->teams[i];
        for (int stage = 0; stage < pp; stage++) {
            if (!pt_uneven_repeats(uneven, team, stage))
                line = time_stage(uneven, team, stage, layers / pp);
            double seconds = teams[i].items * line.seconds * (1 - LATER_STAGE_BIAS * stage);
            if (seconds > stages[stage].seconds) {
                stages[stage].seconds = seconds;
                stages[stage].overhead =
                    line.overhead + (stage == pp - 1) * (terms->layers - layers);
            }
        }
    }
    pt_hand_out(stages, pp, layers);
    uneven->spec.split = (struct pt_partition){0};
    for (int stage = 0; stage < pp; stage++)
        if (!pt_partition_append(&uneven->spec.split, stages[stage].items, 1))
            return refuse_runs(error);
    list_layers(uneven);
    return 0;
}

static struct pt_taker time_team(const struct pt_uneven *uneven, const struct pt_team *team)
{
    struct pt_turn turn = {0}, slowest = {0};
    double all = 0;
    for (int stage = 0; stage < uneven->spec.degrees.pp; stage++) {
        if (!pt_uneven_repeats(uneven, team, stage) ||
            uneven->layers[stage] != uneven->layers[stage - 1])
            turn = pt_uneven_turn(uneven, team, stage, uneven->layers[stage]);
        if (turn.seconds > slowest.seconds)
            slowest = turn;
        all += turn.seconds;
    }
    double bubble = pt_bubble_seconds(&uneven->sides->terms, &slowest, all - slowest.seconds);
    return (struct pt_taker){.seconds = slowest.seconds, .overhead = bubble / slowest.seconds};
}

/* The replicas of an expert group must share alike, and so take their micro-batches together. */
static int divide_micro_batches(struct pt_uneven *uneven, struct pt_taker *teams,
                                struct pt_error *error)
{
    struct pt_spec *spec = &uneven->spec;
    const struct pt_mix *mix = uneven->mix;
    int block = pt_uneven_block(spec), mbs = (int)pt_max(spec->mbs, 1), all = spec->batch / mbs;
    if (spec->batch % ((int64_t)block * mbs) || all < spec->degrees.dp)
        return pt_refuse(error,
                         "batch=%d cannot be shared out to dp=%d replicas in micro-batches of "
                         "mbs=%d; use batch=%lld",
                         spec->batch, spec->degrees.dp, mbs,
                         (long long)pt_round_up(spec->batch, (int64_t)spec->degrees.dp * mbs));
    for (int i = 0; i < mix->team_count; i++) {
        teams[i] = time_team(uneven, &mix->teams[i]);
        teams[i].copies = (int)pt_ceil_div(mix->teams[i].replicas, block);
        teams[i].items = 1;
        teams[i].most = all;
    }
    pt_hand_out(teams, mix->team_count, all / block);
    spec->shares = (struct pt_partition){0};
    for (int i = 0; i < mix->team_count; i++) {
        int more = teams[i].spare * block;
        if ((more && !pt_partition_append(&spec->shares, teams[i].items + 1, more)) ||
            !pt_partition_append(&spec->shares, teams[i].items, mix->teams[i].replicas - more))
            return refuse_runs(error);
    }
    return 0;
}

/* The worker's own checks of what was given, so that no figure is for a job that cannot run. */
static int check_given(const struct pt_uneven *uneven, struct pt_error *error)
{
    const struct pt_spec *spec = &uneven->spec;
    struct pt_workload workload = pt_worker_workload(&uneven->sides->terms);
    if (pt_partition_given(&spec->split) && pt_workload_check_chunks(&workload, error))
        return -1;
    return spec->shares.count ? pt_workload_check_batch(&workload, error) : 0;
}

int pt_uneven_divide(struct pt_uneven *uneven, struct pt_error *error)
{
    const struct pt_terms *terms = &uneven->sides->terms;
    bool split = uneven->spec.split.measured, shares = uneven->spec.shares.measured;
    if (check_given(uneven, error))
        return -1;
    list_layers(uneven);

    int most[PT_MOST_STAGES];
    for (int stage = 0; stage < terms->by.pp; stage++)
        most[stage] = terms->layers;
    if (split && terms->job->fill > 0)
        limit_stages(uneven, most);
    struct pt_taker teams[PT_MOST_TEAMS];
    for (int i = 0, first = 0; i < uneven->mix->team_count;
         first += uneven->mix->teams[i++].replicas)
        teams[i].items = (int)pt_max(1, pt_partition_at(&uneven->spec.shares, first));

    /* Each depends on the other, unless all teams are alike. */
    for (int pass = split && shares && uneven->mix->team_count > 1 ? 2 : 1; pass; pass--)
        if ((split && divide_layers(uneven, teams, most, error)) ||
            (shares && divide_micro_batches(uneven, teams, error)))
            return -1;
    return 0;
}
