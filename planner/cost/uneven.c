/* The cost model for uneven work and mixed GPU types, stage by stage. */
#include <math.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/load_balance.h"
#include "planner/cost/cost_model.h"
#include "planner/cost/network.h"
#include "planner/cost/terms.h"
#include "topology/layout/spec.h"

/* The next replica that may be unlike `replica`: one in which a type begins, or the one after. */
static int next_change(const struct pt_gpu_types *types, const struct pt_spec *spec, int rounds,
                       int replica)
{
    int next = spec->degrees.dp;
    for (int type = 1, rank = 0; type < types->count; type++) {
        rank += types->types[type - 1].ranks / rounds;
        int begins = pt_grid_coordinates(spec, rank).dp;
        if (begins >= replica)
            next = (int)pt_min(next, pt_max(begins, replica + 1));
    }
    return next;
}

void pt_mix_form_teams(struct pt_mix *mix, const struct pt_gpu_types *types,
                       const struct pt_spec *spec, struct pt_arrangement arrangement)
{
    int stages = (int)pt_min(spec->degrees.pp, PT_MOST_STAGES);
    int across = pt_grid_stride(spec, PT_AXIS_DP), along = pt_grid_stride(spec, PT_AXIS_PP);
    mix->team_count = 0;
    for (int replica = 0, next; replica < spec->degrees.dp; replica = next) {
        struct pt_team *team = &mix->teams[mix->team_count];
        next = next_change(types, spec, arrangement.rounds, replica);
        team->replicas = next - replica;
        for (int stage = 0; stage < stages; stage++)
            team->types[stage] = (uint8_t)pt_type_of_rank(types, spec, arrangement,
                                                          replica * across + stage * along);
        if (replica && !memcmp(team->types, team[-1].types, (size_t)stages))
            team[-1].replicas += team->replicas;
        else
            mix->team_count++;
    }
}

struct pt_network pt_mix_network(const struct pt_wiring *wiring, const struct pt_spec *spec,
                                 const struct pt_network *whole)
{
    struct pt_network network = pt_network_assume(wiring, spec);
    for (int group = 0; group < PT_GRID_GROUPS; group++) {
        struct pt_reach *own = &network.groups[group];
        if (own->slowest >= PT_LINK_LEAF && whole->groups[group].slowest >= PT_LINK_LEAF)
            own->slowest = whole->groups[group].slowest;
        else if (group == PT_GRID_DP || group == PT_GRID_PP || group == PT_GRID_EDP)
            *own = whole->groups[group];
    }
    return network;
}

/* The job as the ranks of one type see it. */
struct side {
    struct pt_cost_job job;
    struct pt_terms terms;
    struct pt_parts parts;
};

struct uneven {
    const struct pt_mix *mix;
    struct pt_spec spec; /* which the sides point to */
    int layers[PT_MOST_STAGES];
    struct side sides[PT_MOST_GPU_TYPES];
};

static struct pt_stage_share stage_with(const struct uneven *uneven, int stage, int layers)
{
    return (struct pt_stage_share){stage, layers, stage == 0, stage == uneven->spec.degrees.pp - 1};
}

static int vendor_at(const struct uneven *uneven, const struct pt_team *team, int stage)
{
    int pp = uneven->spec.degrees.pp;
    return uneven->mix->types[team->types[(stage + pp) % pp]].vendor;
}

/* How many of a micro-batch's transfers out of the stage go to another vendor. */
static int count_crossings(const struct uneven *uneven, const struct pt_team *team, int stage)
{
    int own = vendor_at(uneven, team, stage), vpp = uneven->sides->terms.vpp;
    return (vendor_at(uneven, team, stage - 1) != own) * (vpp - (stage == 0)) +
           (vendor_at(uneven, team, stage + 1) != own) *
               (vpp - (stage == uneven->spec.degrees.pp - 1));
}

/* One micro-batch on a stage of a team, with any crossing to another vendor. */
static struct pt_turn turn_of(const struct uneven *uneven, const struct pt_team *team, int stage,
                              int layers)
{
    const struct side *side = &uneven->sides[team->types[stage]];
    const struct pt_terms *terms = &side->terms;
    struct pt_stage_share share = stage_with(uneven, stage, layers);
    struct pt_turn turn = pt_take_turn(terms, &side->parts, &share);
    double bytes = terms->tokens * terms->model->hidden * terms->element / terms->by.tp;
    double bridged = count_crossings(uneven, team, stage) *
                     pt_bridge_seconds(&side->job.network->wiring, 1, bytes);
    turn.comm.exposed[PT_PP] += bridged;
    turn.seconds += bridged;
    return turn;
}

/* Whether the stage's turn is that of the one before, given as many layers. */
static bool repeats_stage(const struct uneven *uneven, const struct pt_team *team, int stage)
{
    const uint8_t *types = team->types + stage;
    return stage > 1 && stage < uneven->spec.degrees.pp - 1 && types[-2] == *types &&
           types[-1] == *types && types[1] == *types;
}

/* Of stages that are alike, a later one holds fewer activations, and so should win a tie. */
#define LATER_STAGE_BIAS 1e-9

/* Layers for multi-token prediction come after the model's own. */
static void list_layers(struct uneven *uneven)
{
    const struct pt_partition *split = &uneven->spec.split;
    const struct pt_terms *terms = &uneven->sides->terms;
    int pp = terms->by.pp, layers = terms->layers;
    for (int stage = 0; stage < pp; stage++)
        uneven->layers[stage] = layers / pp + (stage < pp - 1 && stage >= pp - 1 - layers % pp);
    if (terms->profile->ours && !split->count) {
        struct pt_partition chunks =
            pt_default_split(terms->model, uneven->spec.seq, pp, terms->vpp);
        for (int stage = 0; stage < pp; stage++)
            uneven->layers[stage] = pt_stage_layers(&chunks, pp, stage);
    }
    for (int i = 0, stage = 0; i < split->count; i++)
        for (int repeat = split->runs[i].repeat; repeat-- && stage < pp; stage++)
            uneven->layers[stage] =
                split->runs[i].value + (stage == pp - 1) * terms->prediction_layers;
}

/* The time of a stage as a line, through its turns with `layers` and with one more. */
static struct pt_load time_stage(const struct uneven *uneven, const struct pt_team *team, int stage,
                                 int layers)
{
    double turn = turn_of(uneven, team, stage, layers).seconds;
    double each = turn_of(uneven, team, stage, layers + 1).seconds - turn;
    return (struct pt_load){.seconds = each, .overhead = turn / each - layers};
}

/* Memory grows in a line too. `scale` corrects the formula for activations. */
static int most_layers(const struct uneven *uneven, const struct pt_terms *terms, int stage,
                       double scale)
{
    const struct pt_cost_job *job = terms->job;
    double bytes[2];
    for (int i = 0; i < 2; i++) {
        struct pt_stage_share share = stage_with(uneven, stage, uneven->layers[0] + i);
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
static void limit_stages(const struct uneven *uneven, int most[PT_MOST_STAGES])
{
    const struct pt_mix *mix = uneven->mix;
    struct pt_terms terms = uneven->sides->terms;
    struct pt_stage_share first = stage_with(uneven, 0, uneven->layers[0]);
    double scale = pt_stage_footprint(&terms, &first).activations;
    terms.by_formula = true;
    scale /= pt_stage_footprint(&terms, &first).activations;
    for (int stage = 0; stage < terms.by.pp; stage++) {
        for (const struct pt_team *team = mix->teams; team < mix->teams + mix->team_count; team++) {
            terms.job = &uneven->sides[team->types[stage]].job;
            most[stage] = (int)pt_min(most[stage], most_layers(uneven, &terms, stage, scale));
        }
    }
}

/* A stage goes at the pace of the team that spends longest in it. `teams` has their shares. */
static int divide_layers(struct uneven *uneven, const struct pt_load *teams, const int *most,
                         struct pt_error *error)
{
    const struct pt_terms *terms = &uneven->sides->terms;
    int pp = terms->by.pp, layers = terms->model->layers;
    struct pt_load stages[PT_MOST_STAGES], line = {0};
    for (int stage = 0; stage < pp; stage++)
        stages[stage] = (struct pt_load){.most = most[stage]};
    for (int i = 0; i < uneven->mix->team_count; i++) {
        const struct pt_team *team = &uneven->mix->teams[i];
        for (int stage = 0; stage < pp; stage++) {
            if (!repeats_stage(uneven, team, stage))
                line = time_stage(uneven, team, stage, layers / pp);
            double seconds = teams[i].items * line.seconds * (1 - LATER_STAGE_BIAS * stage);
            if (seconds > stages[stage].seconds) {
                stages[stage].seconds = seconds;
                stages[stage].overhead =
                    line.overhead + (stage == pp - 1) * (terms->layers - layers);
            }
        }
    }
    if (pt_balance_layers(stages, pp, layers, terms->vpp, &uneven->spec.split, error))
        return -1;
    list_layers(uneven);
    return 0;
}

static struct pt_load time_team(const struct uneven *uneven, const struct pt_team *team)
{
    struct pt_turn turn = {0}, slowest = {0};
    double all = 0;
    for (int stage = 0; stage < uneven->spec.degrees.pp; stage++) {
        if (!repeats_stage(uneven, team, stage) ||
            uneven->layers[stage] != uneven->layers[stage - 1])
            turn = turn_of(uneven, team, stage, uneven->layers[stage]);
        if (turn.seconds > slowest.seconds)
            slowest = turn;
        all += turn.seconds;
    }
    double bubble = pt_bubble_seconds(&uneven->sides->terms, &slowest, all - slowest.seconds);
    return (struct pt_load){.seconds = slowest.seconds,
                            .overhead = bubble / slowest.seconds,
                            .replicas = team->replicas};
}

static int divide_micro_batches(struct uneven *uneven, struct pt_load *teams,
                                struct pt_error *error)
{
    struct pt_spec *spec = &uneven->spec;
    const struct pt_mix *mix = uneven->mix;
    for (int i = 0; i < mix->team_count; i++)
        teams[i] = time_team(uneven, &mix->teams[i]);
    return pt_balance_micro_batches(teams, mix->team_count, spec->batch, (int)pt_max(spec->mbs, 1),
                                    pt_uneven_block(spec), &spec->shares, error);
}

/* The worker's own checks of what was given, so that no figure is for a job that cannot run. */
static int check_given(const struct uneven *uneven, struct pt_error *error)
{
    const struct pt_spec *spec = &uneven->spec;
    struct pt_workload workload = pt_worker_workload(&uneven->sides->terms);
    if (pt_partition_given(&spec->split) && pt_workload_check_chunks(&workload, error))
        return -1;
    return spec->shares.count ? pt_workload_check_batch(&workload, error) : 0;
}

/* Fills in `layers`, and whichever of the spec's split and shares is "auto". */
static int divide_work(struct uneven *uneven, struct pt_error *error)
{
    const struct pt_terms *terms = &uneven->sides->terms;
    bool split = uneven->spec.split.measured, shares = uneven->spec.shares.measured;
    if (check_given(uneven, error))
        return -1;
    list_layers(uneven);

    int most[PT_MOST_STAGES] = {0};
    for (int stage = 0; stage < terms->by.pp; stage++)
        most[stage] = terms->layers;
    if (split && terms->job->fill > 0)
        limit_stages(uneven, most);
    struct pt_load teams[PT_MOST_TEAMS];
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

/*
 * A vendor's ranks sum the gradients among themselves, and each carries a slice of the others' part
 * across. The weights come back the same way. A tied embedding crosses whole.
 */
static double bridge_parameters(const struct uneven *uneven, const struct pt_team *team,
                                const struct pt_stage_share *stage)
{
    const struct side *side = &uneven->sides[team->types[stage->index]];
    const struct pt_terms *terms = &side->terms;
    const struct pt_wiring *wiring = &side->job.network->wiring;
    int vendor = vendor_at(uneven, team, stage->index);
    double own = 0, seconds = 0;
    for (int i = 0; i < uneven->mix->team_count; i++)
        if (vendor_at(uneven, &uneven->mix->teams[i], stage->index) == vendor)
            own += uneven->mix->teams[i].replicas;
    if (own < terms->by.dp) {
        struct pt_holding held = pt_stage_holding(terms, stage);
        double shard = pt_holding_shard(terms, &held);
        double passes = terms->resharded ? terms->micro_batches : 1;
        double gathers = terms->resharded && terms->zero == 3 ? 2 * passes : 1;
        double size = passes * terms->wire + gathers * (terms->zero ? terms->element : terms->wire);
        seconds = pt_bridge_seconds(wiring, (passes + gathers) * stage->layers,
                                    shard * size * fmax(1, terms->by.dp / own - 1));
    }
    if (terms->model->tied && stage->embedding && vendor_at(uneven, team, -1) != vendor)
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
struct worst {
    struct pt_step_time pipeline;
    struct pt_step_time ending; /* reducing and updating, after the first stage's last turn */
    double fullness;
    struct pt_prediction *prediction;
};

/* The stage has ended `lead` seconds before the first. Returns what it sends once a step. */
static struct pt_comm weigh_ending(const struct uneven *uneven, const struct pt_team *team,
                                   const struct pt_stage_share *stage, const struct pt_turn *turn,
                                   double lead, struct worst *worst)
{
    const struct pt_terms *terms = &uneven->sides[team->types[stage->index]].terms;
    struct pt_comm once = pt_step_comm(terms, stage, &turn->work);
    struct pt_holding held = pt_stage_holding(terms, stage);
    struct pt_step_time ending = {.optimizer = pt_optimizer_seconds(terms, &held)};
    memcpy(ending.exposed, once.exposed, sizeof ending.exposed);
    ending.exposed[PT_DP] += bridge_parameters(uneven, team, stage);

    double left = 1 - lead / total_of(&ending);
    ending.optimizer *= left;
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        ending.exposed[d] *= left;
    if (total_of(&ending) > total_of(&worst->ending))
        worst->ending = ending;
    return once;
}

static int weigh_memory(const struct pt_terms *terms, const struct pt_stage_share *stage,
                        struct worst *worst, struct pt_error *error)
{
    struct pt_footprint footprint = {0};
    if (!terms->job->exact || !terms->profile->ours)
        footprint = pt_stage_footprint(terms, stage);
    else if (pt_worker_weigh(terms, stage->index, &footprint, error))
        return -1;
    double capacity = terms->job->device->memory;
    double fullness = (pt_footprint_total(&footprint) + pt_headroom_bytes(terms)) / capacity;
    if (fullness > worst->fullness) {
        worst->fullness = fullness;
        worst->prediction->memory = footprint;
        worst->prediction->capacity = capacity;
    }
    return 0;
}

static int weigh_team(const struct uneven *uneven, const struct pt_team *team, struct worst *worst,
                      struct pt_error *error)
{
    const struct pt_terms *common = &uneven->sides->terms;
    struct pt_turn turn = {0}, slowest = {0};
    double all = 0, lead = 0, repeats = common->micro_batches;
    for (int i = 0; i < common->by.pp; i++) {
        struct pt_stage_share stage = stage_with(uneven, i, uneven->layers[i]);
        /* Of a run of like stages, the first holds the most and ends last. */
        bool fresh = !repeats_stage(uneven, team, i) || stage.layers != uneven->layers[i - 1];
        if (fresh) {
            turn = turn_of(uneven, team, i, stage.layers);
            struct pt_comm once = weigh_ending(uneven, team, &stage, &turn, lead, worst);
            for (int d = 0; d < PT_DIMENSION_COUNT && !i && team == uneven->mix->teams; d++)
                worst->prediction->bytes[d] = repeats * turn.comm.bytes[d] + once.bytes[d];
            if (turn.seconds > slowest.seconds)
                slowest = turn;
        }
        if ((fresh || common->job->exact) &&
            weigh_memory(&uneven->sides[team->types[i]].terms, &stage, worst, error))
            return -1;
        all += turn.seconds;
        lead += turn.work.backward / common->vpp;
    }
    struct pt_step_time time = {.compute = repeats * slowest.seconds,
                                .bubble =
                                    pt_bubble_seconds(common, &slowest, all - slowest.seconds)};
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        time.compute -= time.exposed[d] = repeats * slowest.comm.exposed[d];
    if (total_of(&time) > total_of(&worst->pipeline))
        worst->pipeline = time;
    return 0;
}

/* Gives every side the micro-batches of the busiest replica from `first` up to `end`. */
static void follow_busiest(struct uneven *uneven, int first, int end)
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
    for (int type = 0; type < uneven->mix->type_count; type++) {
        uneven->sides[type].terms.micro_batches = (int)most;
        uneven->sides[type].terms.busiest = busiest;
    }
}

static int take_sides(struct uneven *uneven, const struct pt_cost_job *job, struct pt_error *error)
{
    for (int type = 0; type < pt_max(uneven->mix->type_count, 1); type++) {
        struct side *side = &uneven->sides[type];
        side->job = *job;
        side->job.spec = &uneven->spec;
        side->job.device = uneven->mix->types[type].device;
        side->job.network = &uneven->mix->types[type].network;
        if (pt_check_precision(&side->job, error))
            return -1;
        side->terms = pt_terms_of(&side->job);
        side->parts = pt_parts_of(&side->terms);
    }
    return 0;
}

static const struct pt_mix *one_type(const struct pt_cost_job *job, struct pt_mix *mix)
{
    mix->type_count = mix->team_count = 1;
    mix->types[0] = (struct pt_mix_type){.device = job->device, .network = *job->network};
    mix->teams[0] = (struct pt_team){.replicas = job->spec->degrees.dp};
    return mix;
}

int pt_predict_uneven(const struct pt_cost_job *job, struct pt_prediction *prediction, double *peak,
                      struct pt_error *error)
{
    const struct pt_degrees *by = &job->spec->degrees;
    struct pt_mix own;
    struct uneven uneven = {.mix = job->mix ? job->mix : one_type(job, &own), .spec = *job->spec};
    if (by->pp > PT_MOST_STAGES)
        return pt_refuse(error, "uneven work is predicted for up to %d stages, not pp=%d; lower it",
                         PT_MOST_STAGES, by->pp);
    if (take_sides(&uneven, job, error) || divide_work(&uneven, error))
        return -1;

    struct worst worst = {.prediction = prediction};
    *peak = 0;
    for (int i = 0, first = 0; i < uneven.mix->team_count; i++) {
        const struct pt_team *team = &uneven.mix->teams[i];
        follow_busiest(&uneven, first, first + team->replicas);
        first += team->replicas;
        if (weigh_team(&uneven, team, &worst, error))
            return -1;
        for (int stage = 0; stage < by->pp; stage++)
            *peak += uneven.mix->types[team->types[stage]].device->peak[job->precision] *
                     team->replicas * by->tp * by->cp;
    }
    prediction->time = worst.pipeline;
    prediction->time.optimizer = worst.ending.optimizer;
    for (int d = 0; d < PT_DIMENSION_COUNT; d++)
        prediction->time.exposed[d] += worst.ending.exposed[d];
    prediction->step_seconds = total_of(&prediction->time);
    prediction->split = uneven.spec.split;
    prediction->shares = uneven.spec.shares;
    const struct pt_terms *terms = &uneven.sides->terms;
    return job->exact && terms->profile->ours ? pt_worker_bytes(terms, prediction->bytes, error)
                                              : 0;
}
