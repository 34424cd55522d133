#include "planner/cost/uneven.h"

#include <math.h>
#include <string.h>

#include "common/arithmetic.h"
#include "planner/cost/transfer.h"

struct pt_stage_share pt_uneven_stage(const struct pt_uneven *uneven, int stage, int layers)
{
    return (struct pt_stage_share){stage, layers, stage == 0, stage == uneven->spec.degrees.pp - 1};
}

static int maker_at(const struct pt_uneven *uneven, const struct pt_team *team, int stage)
{
    int pp = uneven->spec.degrees.pp;
    return uneven->mix->kinds[team->kinds[(stage + pp) % pp]].maker;
}

/* How many of a micro-batch's transfers out of the stage go to another maker. */
static int count_crossings(const struct pt_uneven *uneven, const struct pt_team *team, int stage)
{
    int own = maker_at(uneven, team, stage), vpp = uneven->sides->terms.vpp;
    return (maker_at(uneven, team, stage - 1) != own) * (vpp - (stage == 0)) +
           (maker_at(uneven, team, stage + 1) != own) *
               (vpp - (stage == uneven->spec.degrees.pp - 1));
}

struct pt_turn pt_uneven_turn(const struct pt_uneven *uneven, const struct pt_team *team, int stage,
                              int layers)
{
    const struct pt_side *side = &uneven->sides[team->kinds[stage]];
    const struct pt_terms *terms = &side->terms;
    struct pt_stage_share share = pt_uneven_stage(uneven, stage, layers);
    struct pt_turn turn = pt_take_turn(terms, &side->parts, &share);
    double bytes = terms->tokens * terms->model->hidden * terms->element / terms->by.tp;
    double bridged = count_crossings(uneven, team, stage) *
                     pt_bridge_seconds(&side->job.network->wiring, 1, bytes);
    turn.talk.exposed[PT_PP] += bridged;
    turn.seconds += bridged;
    return turn;
}

bool pt_uneven_repeats(const struct pt_uneven *uneven, const struct pt_team *team, int stage)
{
    const uint8_t *kinds = team->kinds + stage;
    return stage > 1 && stage < uneven->spec.degrees.pp - 1 && kinds[-2] == *kinds &&
           kinds[-1] == *kinds && kinds[1] == *kinds;
}

/*
 * A maker's ranks sum the gradients among themselves, and each carries a slice of the others' part
 * across. The weights come back the same way. A tied embedding crosses whole.
 */
static double bridge_parameters(const struct pt_uneven *uneven, const struct pt_team *team,
                                const struct pt_stage_share *stage)
{
    const struct pt_side *side = &uneven->sides[team->kinds[stage->index]];
    const struct pt_terms *terms = &side->terms;
    const struct pt_wiring *wiring = &side->job.network->wiring;
    int maker = maker_at(uneven, team, stage->index);
    double own = 0, seconds = 0;
    for (int i = 0; i < uneven->mix->team_count; i++)
        if (maker_at(uneven, &uneven->mix->teams[i], stage->index) == maker)
            own += uneven->mix->teams[i].replicas;
    if (own < terms->by.dp) {
        struct pt_holding held = pt_stage_holding(terms, stage);
        double shard = held.dense / pt_dense_copies(terms) + held.experts / pt_expert_copies(terms);
        double passes = terms->resharded ? terms->micro_batches : 1;
        double gathers = terms->resharded && terms->zero == 3 ? 2 * passes : 1;
        double size = passes * terms->wire + gathers * (terms->zero ? terms->element : terms->wire);
        seconds = pt_bridge_seconds(wiring, (passes + gathers) * stage->layers,
                                    shard * size * fmax(1, terms->by.dp / own - 1));
    }
    if (terms->model->tied && stage->embedding && maker_at(uneven, team, -1) != maker)
        seconds +=
            pt_bridge_seconds(wiring, 1, terms->vocabulary * terms->model->hidden * terms->wire);
    return seconds;
}

static double total_of(const struct pt_step_time *time)
{
    double seconds = time->compute + time->bubble + time->optimizer;
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        seconds += time->exposed[d];
    return seconds;
}

/* The worst of the stages and teams so far. */
struct tally {
    struct pt_step_time pipeline;
    struct pt_step_time ending; /* reducing and updating, after the first stage's last turn */
    double fullness;
    struct pt_prediction *prediction;
};

/* The stage has ended `lead` seconds before the first. Returns what it sends once a step. */
static struct pt_talk weigh_ending(const struct pt_uneven *uneven, const struct pt_team *team,
                                   const struct pt_stage_share *stage, const struct pt_turn *turn,
                                   double lead, struct tally *tally)
{
    const struct pt_terms *terms = &uneven->sides[team->kinds[stage->index]].terms;
    struct pt_talk once = pt_step_talk(terms, stage, &turn->work);
    struct pt_holding held = pt_stage_holding(terms, stage);
    struct pt_step_time ending = {.optimizer = pt_optimizer_seconds(terms, &held)};
    memcpy(ending.exposed, once.exposed, sizeof ending.exposed);
    ending.exposed[PT_DP] += bridge_parameters(uneven, team, stage);

    double left = 1 - lead / total_of(&ending);
    ending.optimizer *= left;
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        ending.exposed[d] *= left;
    if (total_of(&ending) > total_of(&tally->ending))
        tally->ending = ending;
    return once;
}

static int weigh_memory(const struct pt_terms *terms, const struct pt_stage_share *stage,
                        struct tally *tally, struct pt_error *error)
{
    struct pt_footprint footprint = {0};
    if (!terms->job->exact || !terms->habits->ours)
        footprint = pt_stage_footprint(terms, stage);
    else if (pt_worker_weigh(terms, stage->index, &footprint, error))
        return -1;
    double capacity = terms->job->device->memory;
    double fullness = (pt_footprint_total(&footprint) + pt_headroom_bytes(terms)) / capacity;
    if (fullness > tally->fullness) {
        tally->fullness = fullness;
        tally->prediction->memory = footprint;
        tally->prediction->capacity = capacity;
    }
    return 0;
}

static int weigh_team(const struct pt_uneven *uneven, const struct pt_team *team,
                      struct tally *tally, struct pt_error *error)
{
    const struct pt_terms *common = &uneven->sides->terms;
    struct pt_turn turn = {0}, slowest = {0};
    double all = 0, lead = 0, repeats = common->micro_batches;
    for (int i = 0; i < common->by.pp; i++) {
        struct pt_stage_share stage = pt_uneven_stage(uneven, i, uneven->layers[i]);
        /* Of a run of like stages, the first holds the most and ends last. */
        bool fresh = !pt_uneven_repeats(uneven, team, i) || stage.layers != uneven->layers[i - 1];
        if (fresh) {
            turn = pt_uneven_turn(uneven, team, i, stage.layers);
            struct pt_talk once = weigh_ending(uneven, team, &stage, &turn, lead, tally);
            for (int d = 0; d < PT_DIMENSION_COUNT && !i && team == uneven->mix->teams; d++)
                tally->prediction->bytes[d] = repeats * turn.talk.bytes[d] + once.bytes[d];
            if (turn.seconds > slowest.seconds)
                slowest = turn;
        }
        if ((fresh || common->job->exact) &&
            weigh_memory(&uneven->sides[team->kinds[i]].terms, &stage, tally, error))
            return -1;
        all += turn.seconds;
        lead += turn.work.backward / common->vpp;
    }
    struct pt_step_time time = {.compute = repeats * slowest.seconds,
                                .bubble =
                                    pt_bubble_seconds(common, &slowest, all - slowest.seconds)};
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        time.compute -= time.exposed[d] = repeats * slowest.talk.exposed[d];
    if (total_of(&time) > total_of(&tally->pipeline))
        tally->pipeline = time;
    return 0;
}

/* Gives every side the micro-batches of the busiest replica from `first` up to `end`. */
static void follow_busiest(struct pt_uneven *uneven, int first, int end)
{
    const struct pt_spec *spec = &uneven->spec;
    const struct pt_partition *shares = &spec->shares;
    int all = (int)pt_ceil_div(spec->batch, pt_max(spec->mbs, 1)), busiest = first;
    int64_t most = shares->count ? 1 : pt_ceil_div(all, spec->degrees.dp);
    for (int i = 0, replica = 0; i < shares->count; replica += shares->runs[i++].repeat) {
        int low = (int)pt_max(replica, first);
        int high = (int)pt_min(replica + shares->runs[i].repeat, end);
        if (low >= high)
            continue;
        int run = pt_partition_share(shares, high, all) - pt_partition_share(shares, low, all);
        if (pt_ceil_div(run, high - low) > most) {
            most = pt_ceil_div(run, high - low);
            busiest = low;
        }
    }
    for (int kind = 0; kind < uneven->mix->kind_count; kind++) {
        uneven->sides[kind].terms.micro_batches = (int)most;
        uneven->sides[kind].terms.busiest = busiest;
    }
}

static int take_sides(struct pt_uneven *uneven, const struct pt_cost_job *job,
                      struct pt_error *error)
{
    for (int kind = 0; kind < uneven->mix->kind_count; kind++) {
        struct pt_side *side = &uneven->sides[kind];
        side->job = *job;
        side->job.spec = &uneven->spec;
        side->job.device = uneven->mix->kinds[kind].device;
        side->job.network = &uneven->mix->kinds[kind].network;
        if (pt_check_precision(&side->job, error))
            return -1;
        side->terms = pt_terms_of(&side->job);
        side->parts = pt_parts_of(&side->terms);
    }
    return 0;
}

static const struct pt_mix *one_kind(const struct pt_cost_job *job, struct pt_mix *mix)
{
    mix->kind_count = mix->team_count = 1;
    mix->kinds[0] = (struct pt_mix_kind){.device = job->device, .network = *job->network};
    mix->teams[0] = (struct pt_team){.replicas = job->spec->degrees.dp};
    return mix;
}

int pt_predict_uneven(const struct pt_cost_job *job, struct pt_prediction *prediction, double *peak,
                      struct pt_error *error)
{
    const struct pt_degrees *by = &job->spec->degrees;
    struct pt_mix own;
    struct pt_uneven uneven;
    uneven.mix = job->mix ? job->mix : one_kind(job, &own);
    uneven.spec = *job->spec;
    if (by->pp > PT_MOST_STAGES)
        return pt_refuse(error, "uneven work is predicted for up to %d stages, not pp=%d; lower it",
                         PT_MOST_STAGES, by->pp);
    if (take_sides(&uneven, job, error) || pt_uneven_divide(&uneven, error))
        return -1;

    struct tally tally = {.prediction = prediction};
    *peak = 0;
    for (int i = 0, first = 0; i < uneven.mix->team_count; i++) {
        const struct pt_team *team = &uneven.mix->teams[i];
        follow_busiest(&uneven, first, first + team->replicas);
        first += team->replicas;
        if (weigh_team(&uneven, team, &tally, error))
            return -1;
        for (int stage = 0; stage < by->pp; stage++)
            *peak += uneven.mix->kinds[team->kinds[stage]].device->peak[job->precision] *
                     team->replicas * by->tp * by->cp;
    }
    prediction->time = tally.pipeline;
    prediction->time.optimizer = tally.ending.optimizer;
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        prediction->time.exposed[d] += tally.ending.exposed[d];
    prediction->step_seconds = total_of(&prediction->time);
    prediction->split = uneven.spec.split;
    prediction->shares = uneven.spec.shares;
    const struct pt_terms *terms = &uneven.sides->terms;
    return job->exact && terms->habits->ours ? pt_worker_bytes(terms, prediction->bytes, error) : 0;
}
