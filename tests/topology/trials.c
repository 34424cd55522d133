#include "tests/topology/trials.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/topology/draw.h"

enum { MOST_EP = 64 };

static void *zeros(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        abort();
    return memory;
}

static void must(int status, const struct pt_error *error)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", error->message);
    abort();
}

/* Leaves of unequal size, under one spine or several. */
static void draw_spots(uint64_t *seed, const struct trial_shape *shape, struct trial *trial)
{
    int leaves_per_spine = draw(seed, 2) ? 2 + draw(seed, 2 + trial->count / 64) : trial->count;
    int racks_per_leaf = shape->nodes == RACK_NODES ? 1 + draw(seed, 2) : 1;
    for (int i = 0, run = 0; i < trial->count; run++) {
        int leaf = run / racks_per_leaf;
        for (int left = 1 + draw(seed, shape->leaf); left && i < trial->count; left--)
            trial->spots[i++] = (struct trial_spot){leaf / leaves_per_spine, leaf,
                                                    shape->nodes == RACK_NODES ? run : -1};
    }
    /* At half of the sites, the names say nothing of the cabling. */
    for (int i = draw(seed, 2) ? trial->count - 1 : 0; i > 0; i--) {
        int j = draw(seed, i + 1);
        struct trial_spot spot = trial->spots[i];
        trial->spots[i] = trial->spots[j];
        trial->spots[j] = spot;
    }
}

static void descend(struct pt_path *path, const char *kind, int number)
{
    char name[32];
    pt_path_descend(path, name, snprintf(name, sizeof name, "%s%d", kind, number));
}

static int draw_hosts(uint64_t *seed, const struct trial_shape *shape, struct trial *trial)
{
    int world = 0, gpus = trial->node.gpu_count, grain = 1 << draw(seed, 3);
    bool one_spine = true;
    for (int i = 0; i < trial->count; i++)
        one_spine &= !trial->spots[i].spine;
    for (int i = 0; i < trial->count; i++) {
        struct pt_host *host = &trial->hosts[i];
        bool partial = shape->nodes == PARTIAL_NODES && !draw(seed, 3);
        int tasks = partial ? grain * (1 + draw(seed, gpus / grain - 1)) : gpus;
        /* The last makes the world a multiple of 8, as a user would. */
        if (shape->nodes == PARTIAL_NODES && i == trial->count - 1)
            tasks = gpus - world % gpus;
        *host =
            (struct pt_host){.node = &trial->node, .tasks = tasks, .gpus = pt_first_bits(tasks)};
        snprintf(host->name, sizeof host->name, "n%d", i + 1);
        if (!one_spine)
            descend(&host->path, "core", 0);
        descend(&host->path, "spine", trial->spots[i].spine);
        descend(&host->path, "leaf", trial->spots[i].leaf);
        if (shape->nodes == RACK_NODES)
            snprintf(host->path.block, sizeof host->path.block, "rack%d", trial->spots[i].rack);
        world += tasks;
    }
    return world;
}

static int draw_degree(uint64_t *seed, int of, int most)
{
    int degree;
    do
        degree = draw_divisor(seed, of);
    while (degree > most);
    return degree;
}

static void draw_layout(uint64_t *seed, int world, struct pt_spec *spec)
{
    struct pt_degrees *by = &spec->degrees;
    by->tp = draw_degree(seed, pt_greatest_common_divisor(world, 16), draw(seed, 4) ? 8 : 16);
    by->pp = draw_degree(seed, world / by->tp, 16);
    by->cp = draw(seed, 2) ? draw_degree(seed, world / by->tp / by->pp, 8) : 1;
    by->ep = draw(seed, 2) ? draw_degree(seed, world / by->pp, MOST_EP) : 1;
    spec->etp = 1;
    if (!draw(seed, 3))
        shuffle_order(seed, spec);
}

void trial_draw(uint64_t *seed, const struct trial_shape *shape, struct trial *trial)
{
    struct pt_error error;
    bool racks = shape->nodes == RACK_NODES;
    *trial = (struct trial){.count = shape->fewest + draw(seed, shape->most - shape->fewest + 1)};
    trial->node = (struct pt_node){
        .gpu_count = racks ? 4 : 8, .gpus = trial->gpus, .rack_nodes = racks ? shape->leaf : 0};
    trial->hosts = zeros(trial->count, sizeof *trial->hosts);
    trial->spots = zeros(trial->count, sizeof *trial->spots);
    draw_spots(seed, shape, trial);
    int world = draw_hosts(seed, shape, trial);
    must(pt_spec_parse(shape->layout ? shape->layout : "", &trial->spec, &error), &error);
    for (int i = 0; trial->spec.world && world > trial->spec.world; i = (i + 1) % trial->count) {
        struct pt_host *host = &trial->hosts[i];
        if (host->tasks > 1) {
            host->gpus = pt_first_bits(--host->tasks);
            world--;
        }
    }
    if (!shape->layout)
        draw_layout(seed, world, &trial->spec);
    must(pt_spec_resolve(&trial->spec, world, &error), &error);
}

void trial_free(struct trial *trial)
{
    free(trial->hosts);
    free(trial->spots);
}

struct cost {
    double switches, total;
};

struct judge {
    const struct trial *trial;
    int count;
    struct message {
        int from, to;
        double bytes;
    } * messages;
    int *order;
    struct pt_placed_rank *ranks;
    struct cost least;
    double ceiling; /* of cross-switch traffic, for the least total */
};

static void list_messages(struct judge *judge, enum pt_grid_group kind, double bytes)
{
    const struct pt_spec *spec = &judge->trial->spec;
    int *group = zeros(spec->world, sizeof *group);
    for (int rank = 0; rank < spec->world; rank++) {
        int size = pt_grid_members(spec, rank, kind, group);
        for (int i = 0; i < size && size > 1; i++) {
            bool follows = group[(i + size - 1) % size] == rank;
            if (kind == PT_GRID_EP ? group[i] != rank : follows && (kind != PT_GRID_PP || i > 0))
                judge->messages[judge->count++] = (struct message){
                    rank, group[i], kind == PT_GRID_EP ? bytes / (size - 1) : bytes};
        }
    }
    free(group);
}

/* The bytes of the groups of one kind that straddle racks. */
static double straddling(const struct trial *trial, const struct pt_placed_rank *ranks,
                         enum pt_grid_group kind, double bytes)
{
    int group[MOST_EP], members = 0;
    for (int rank = 0; rank < trial->spec.world && trial->node.rack_nodes; rank++) {
        int size = pt_grid_members(&trial->spec, rank, kind, group), inside = 1;
        while (group[0] == rank && inside < size &&
               trial->spots[ranks[group[inside]].host].rack == trial->spots[ranks[rank].host].rack)
            inside++;
        members += group[0] == rank && inside < size ? size : 0;
    }
    return members * bytes;
}

static struct cost cost_of(const struct judge *judge, const struct pt_placed_rank *ranks)
{
    struct cost cost = {.total = 8 * (straddling(judge->trial, ranks, PT_GRID_TP, 128) +
                                      straddling(judge->trial, ranks, PT_GRID_EP, 32))};
    for (const struct message *m = judge->messages; m < judge->messages + judge->count; m++) {
        const struct pt_placed_rank *from = &ranks[m->from], *to = &ranks[m->to];
        struct trial_spot a = judge->trial->spots[from->host], b = judge->trial->spots[to->host];
        if (from->host == to->host)
            continue;
        cost.total += m->bytes;
        if (a.rack >= 0 && a.rack == b.rack)
            continue;
        int levels = (a.leaf != b.leaf) + (a.spine != b.spine);
        cost.switches += m->bytes * levels;
        cost.total += m->bytes * (8 + (from->gpu != to->gpu) + 4 * levels);
    }
    return cost;
}

static struct cost cost_of_order(struct judge *judge)
{
    for (int i = 0, rank = 0; i < judge->trial->count; i++)
        for (int gpu = 0; gpu < judge->trial->hosts[judge->order[i]].tasks; gpu++)
            judge->ranks[rank++] = (struct pt_placed_rank){.host = judge->order[i], .gpu = gpu};
    return cost_of(judge, judge->ranks);
}

static bool alike(const struct trial *trial, int a, int b)
{
    return !memcmp(&trial->spots[a], &trial->spots[b], sizeof *trial->spots) &&
           trial->hosts[a].tasks == trial->hosts[b].tasks;
}

static double count_orders(const struct trial *trial)
{
    double orders = 1;
    for (int i = 0; i < trial->count; i++) {
        int twins = 0;
        for (int j = 0; j <= i; j++)
            twins += alike(trial, i, j);
        orders = orders * (i + 1) / twins;
    }
    return orders;
}

static void enumerate(struct judge *judge, int position)
{
    int *order = judge->order;
    if (position == judge->trial->count) {
        struct cost cost = cost_of_order(judge), *least = &judge->least;
        least->switches = cost.switches < least->switches ? cost.switches : least->switches;
        if (cost.switches <= judge->ceiling && cost.total < least->total)
            least->total = cost.total;
    }
    for (int i = position; i < judge->trial->count; i++) {
        int host = order[i], twin = position;
        while (!alike(judge->trial, order[twin], host))
            twin++;
        if (twin < i)
            continue;
        order[i] = order[position];
        order[position] = host;
        enumerate(judge, position + 1);
        order[position] = order[i];
        order[i] = host;
    }
}

/* The product rounds its weights to integers. */
static bool above(double value, double bound)
{
    return value > bound * (1 + 1e-4);
}

static double gain(double ours, double theirs)
{
    return theirs > 0 ? 1 - ours / theirs : 0;
}

static void note_excess(double ours, double least, int *optimal, double *worst)
{
    if (!above(ours, least))
        ++*optimal;
    else if (ours > least * (1 + *worst))
        *worst = ours / least - 1;
}

static void judge_placement(struct judge *judge, const struct pt_placement *placement,
                            bool enumerated, struct tally *tally)
{
    const struct trial *trial = judge->trial;
    struct cost ours = cost_of(judge, placement->ranks);
    for (int i = 0; i < trial->count; i++)
        judge->order[i] = i;
    double by_name = cost_of_order(judge).switches;
    for (int leaf = 0, listed = 0; listed < trial->count; leaf++)
        for (int i = 0; i < trial->count; i++)
            if (trial->spots[i].leaf == leaf)
                judge->order[listed++] = i;
    double by_leaf = cost_of_order(judge).switches;

    tally->trials++;
    tally->above_a_baseline += above(ours.switches, by_name) || above(ours.switches, by_leaf);
    tally->gain_on_names += gain(ours.switches, by_name);
    tally->gain_on_leaves += gain(ours.switches, by_leaf);
    if (!enumerated)
        return;
    judge->least = ours;
    judge->ceiling = -1;
    enumerate(judge, 0);
    double ceiling = by_name < by_leaf ? by_name : by_leaf, near = 1.02 * judge->least.switches;
    judge->ceiling = ceiling < near ? ceiling : near;
    enumerate(judge, 0);
    note_excess(ours.switches, judge->least.switches, &tally->switches.optimal,
                &tally->switches.worst);
    note_excess(ours.total, judge->least.total, &tally->total.optimal, &tally->total.worst);
}

static void run_trial(const struct trial *trial, bool enumerated, struct tally *tally)
{
    const struct pt_spec *spec = &trial->spec;
    struct judge judge = {
        .trial = trial,
        .messages = zeros((size_t)spec->world * (spec->degrees.ep + 5), sizeof(struct message)),
        .order = zeros(trial->count, sizeof(int)),
        .ranks = zeros(spec->world, sizeof(struct pt_placed_rank)),
    };
    list_messages(&judge, PT_GRID_TP, 128);
    list_messages(&judge, PT_GRID_CP, 8);
    list_messages(&judge, PT_GRID_DP, 4);
    list_messages(&judge, PT_GRID_PP, 1);
    if (spec->degrees.ep > 1) {
        list_messages(&judge, PT_GRID_EP, 32);
        list_messages(&judge, PT_GRID_EDP, 4);
    }
    struct pt_placement placement;
    struct pt_error error;
    must(pt_place(spec, trial->hosts, trial->count, &placement, &error), &error);
    judge_placement(&judge, &placement, enumerated, tally);
    pt_placement_free(&placement);
    free(judge.messages);
    free(judge.order);
    free(judge.ranks);
}

static bool spans_leaves(const struct trial *trial)
{
    for (int i = 1; i < trial->count; i++)
        if (trial->spots[i].leaf != trial->spots[0].leaf)
            return true;
    return false;
}

struct tally run_trials(uint64_t seed, const struct trial_shape *shape, int trials,
                        int64_t most_orders)
{
    struct tally tally = {0};
    while (tally.trials < trials) {
        struct trial trial;
        trial_draw(&seed, shape, &trial);
        if (spans_leaves(&trial) && (!most_orders || count_orders(&trial) <= (double)most_orders))
            run_trial(&trial, most_orders > 0, &tally);
        trial_free(&trial);
    }
    return tally;
}
