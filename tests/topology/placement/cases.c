#include "tests/topology/placement/cases.h"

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
static void draw_spots(uint64_t *seed, const struct case_shape *shape, struct test_case *job)
{
    int leaves_per_spine = draw(seed, 2) ? 2 + draw(seed, 2 + job->count / 64) : job->count;
    int racks_per_leaf = shape->nodes == RACK_NODES ? 1 + draw(seed, 2) : 1;
    for (int i = 0, run = 0; i < job->count; run++) {
        int leaf = run / racks_per_leaf;
        for (int left = 1 + draw(seed, shape->leaf); left && i < job->count; left--)
            job->spots[i++] = (struct case_spot){leaf / leaves_per_spine, leaf,
                                                 shape->nodes == RACK_NODES ? run : -1};
    }
    /* At half of the sites, the names say nothing of the cabling. */
    for (int i = draw(seed, 2) ? job->count - 1 : 0; i > 0; i--) {
        int j = draw(seed, i + 1);
        struct case_spot spot = job->spots[i];
        job->spots[i] = job->spots[j];
        job->spots[j] = spot;
    }
}

static void descend(struct pt_path *path, const char *kind, int number)
{
    char name[32];
    pt_path_descend(path, name, snprintf(name, sizeof name, "%s%d", kind, number));
}

static int draw_hosts(uint64_t *seed, const struct case_shape *shape, struct test_case *job)
{
    int world = 0, gpus = job->node.gpu_count, grain = 1 << draw(seed, 3);
    bool one_spine = true;
    for (int i = 0; i < job->count; i++)
        one_spine &= !job->spots[i].spine;
    for (int i = 0; i < job->count; i++) {
        struct pt_host *host = &job->hosts[i];
        bool partial = shape->nodes == PARTIAL_NODES && !draw(seed, 3);
        int tasks = partial ? grain * (1 + draw(seed, gpus / grain - 1)) : gpus;
        /* The last makes the world a multiple of 8, as a user would. */
        if (shape->nodes == PARTIAL_NODES && i == job->count - 1)
            tasks = gpus - world % gpus;
        *host = (struct pt_host){.node = &job->node, .tasks = tasks, .gpus = pt_first_bits(tasks)};
        snprintf(host->name, sizeof host->name, "n%d", i + 1);
        if (!one_spine)
            descend(&host->path, "core", 0);
        descend(&host->path, "spine", job->spots[i].spine);
        descend(&host->path, "leaf", job->spots[i].leaf);
        if (shape->nodes == RACK_NODES)
            snprintf(host->path.block, sizeof host->path.block, "rack%d", job->spots[i].rack);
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

void case_draw(uint64_t *seed, const struct case_shape *shape, struct test_case *job)
{
    struct pt_error error;
    bool racks = shape->nodes == RACK_NODES;
    *job = (struct test_case){.count = shape->fewest + draw(seed, shape->most - shape->fewest + 1)};
    job->node = (struct pt_node){
        .gpu_count = racks ? 4 : 8, .gpus = job->gpus, .rack_nodes = racks ? shape->leaf : 0};
    job->hosts = zeros(job->count, sizeof *job->hosts);
    job->spots = zeros(job->count, sizeof *job->spots);
    draw_spots(seed, shape, job);
    int world = draw_hosts(seed, shape, job);
    must(pt_spec_parse(shape->layout ? shape->layout : "", &job->spec, &error), &error);
    for (int i = 0; job->spec.world && world > job->spec.world; i = (i + 1) % job->count) {
        struct pt_host *host = &job->hosts[i];
        if (host->tasks > 1) {
            host->gpus = pt_first_bits(--host->tasks);
            world--;
        }
    }
    if (!shape->layout)
        draw_layout(seed, world, &job->spec);
    must(pt_spec_resolve(&job->spec, world, &error), &error);
}

void case_free(struct test_case *job)
{
    free(job->hosts);
    free(job->spots);
}

struct cost {
    double switches, total;
};

struct oracle {
    const struct test_case *job;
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

static void list_messages(struct oracle *oracle, enum pt_grid_group kind, double bytes)
{
    const struct pt_spec *spec = &oracle->job->spec;
    int *group = zeros(spec->world, sizeof *group);
    for (int rank = 0; rank < spec->world; rank++) {
        int size = pt_grid_members(spec, rank, kind, group);
        for (int i = 0; i < size && size > 1; i++) {
            bool follows = group[(i + size - 1) % size] == rank;
            if (kind == PT_GRID_EP ? group[i] != rank : follows && (kind != PT_GRID_PP || i > 0))
                oracle->messages[oracle->count++] = (struct message){
                    rank, group[i], kind == PT_GRID_EP ? bytes / (size - 1) : bytes};
        }
    }
    free(group);
}

/* The bytes of the groups of one kind that straddle racks. */
static double straddling(const struct test_case *job, const struct pt_placed_rank *ranks,
                         enum pt_grid_group kind, double bytes)
{
    int group[MOST_EP], members = 0;
    for (int rank = 0; rank < job->spec.world && job->node.rack_nodes; rank++) {
        int size = pt_grid_members(&job->spec, rank, kind, group), inside = 1;
        while (group[0] == rank && inside < size &&
               job->spots[ranks[group[inside]].host].rack == job->spots[ranks[rank].host].rack)
            inside++;
        members += group[0] == rank && inside < size ? size : 0;
    }
    return members * bytes;
}

static struct cost cost_of(const struct oracle *oracle, const struct pt_placed_rank *ranks)
{
    struct cost cost = {.total = 8 * (straddling(oracle->job, ranks, PT_GRID_TP, 128) +
                                      straddling(oracle->job, ranks, PT_GRID_EP, 32))};
    for (const struct message *m = oracle->messages; m < oracle->messages + oracle->count; m++) {
        const struct pt_placed_rank *from = &ranks[m->from], *to = &ranks[m->to];
        struct case_spot a = oracle->job->spots[from->host], b = oracle->job->spots[to->host];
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

static struct cost cost_of_order(struct oracle *oracle)
{
    for (int i = 0, rank = 0; i < oracle->job->count; i++)
        for (int gpu = 0; gpu < oracle->job->hosts[oracle->order[i]].tasks; gpu++)
            oracle->ranks[rank++] = (struct pt_placed_rank){.host = oracle->order[i], .gpu = gpu};
    return cost_of(oracle, oracle->ranks);
}

static bool alike(const struct test_case *job, int a, int b)
{
    return !memcmp(&job->spots[a], &job->spots[b], sizeof *job->spots) &&
           job->hosts[a].tasks == job->hosts[b].tasks;
}

static double count_orders(const struct test_case *job)
{
    double orders = 1;
    for (int i = 0; i < job->count; i++) {
        int twins = 0;
        for (int j = 0; j <= i; j++)
            twins += alike(job, i, j);
        orders = orders * (i + 1) / twins;
    }
    return orders;
}

static void enumerate(struct oracle *oracle, int position)
{
    int *order = oracle->order;
    if (position == oracle->job->count) {
        struct cost cost = cost_of_order(oracle), *least = &oracle->least;
        least->switches = cost.switches < least->switches ? cost.switches : least->switches;
        if (cost.switches <= oracle->ceiling && cost.total < least->total)
            least->total = cost.total;
    }
    for (int i = position; i < oracle->job->count; i++) {
        int host = order[i], twin = position;
        while (!alike(oracle->job, order[twin], host))
            twin++;
        if (twin < i)
            continue;
        order[i] = order[position];
        order[position] = host;
        enumerate(oracle, position + 1);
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

static void price_placement(struct oracle *oracle, const struct pt_placement *placement,
                            bool enumerated, struct totals *totals)
{
    const struct test_case *job = oracle->job;
    struct cost ours = cost_of(oracle, placement->ranks);
    for (int i = 0; i < job->count; i++)
        oracle->order[i] = i;
    double by_name = cost_of_order(oracle).switches;
    for (int leaf = 0, listed = 0; listed < job->count; leaf++)
        for (int i = 0; i < job->count; i++)
            if (job->spots[i].leaf == leaf)
                oracle->order[listed++] = i;
    double by_leaf = cost_of_order(oracle).switches;

    totals->cases++;
    totals->above_a_baseline += above(ours.switches, by_name) || above(ours.switches, by_leaf);
    totals->gain_on_names += gain(ours.switches, by_name);
    totals->gain_on_leaves += gain(ours.switches, by_leaf);
    if (!enumerated)
        return;
    oracle->least = ours;
    oracle->ceiling = -1;
    enumerate(oracle, 0);
    double ceiling = by_name < by_leaf ? by_name : by_leaf, near = 1.02 * oracle->least.switches;
    oracle->ceiling = ceiling < near ? ceiling : near;
    enumerate(oracle, 0);
    note_excess(ours.switches, oracle->least.switches, &totals->switches.optimal,
                &totals->switches.worst);
    note_excess(ours.total, oracle->least.total, &totals->total.optimal, &totals->total.worst);
}

static void run_case(const struct test_case *job, bool enumerated, struct totals *totals)
{
    const struct pt_spec *spec = &job->spec;
    struct oracle oracle = {
        .job = job,
        .messages = zeros((size_t)spec->world * (spec->degrees.ep + 5), sizeof(struct message)),
        .order = zeros(job->count, sizeof(int)),
        .ranks = zeros(spec->world, sizeof(struct pt_placed_rank)),
    };
    list_messages(&oracle, PT_GRID_TP, 128);
    list_messages(&oracle, PT_GRID_CP, 8);
    list_messages(&oracle, PT_GRID_DP, 4);
    list_messages(&oracle, PT_GRID_PP, 1);
    if (spec->degrees.ep > 1) {
        list_messages(&oracle, PT_GRID_EP, 32);
        list_messages(&oracle, PT_GRID_EDP, 4);
    }
    struct pt_placement placement;
    struct pt_error error;
    must(pt_place_model(spec, NULL, job->hosts, job->count, &placement, &error), &error);
    price_placement(&oracle, &placement, enumerated, totals);
    pt_placement_free(&placement);
    free(oracle.messages);
    free(oracle.order);
    free(oracle.ranks);
}

static bool spans_leaves(const struct test_case *job)
{
    for (int i = 1; i < job->count; i++)
        if (job->spots[i].leaf != job->spots[0].leaf)
            return true;
    return false;
}

struct totals run_cases(uint64_t seed, const struct case_shape *shape, int cases,
                        int64_t most_orders)
{
    struct totals totals = {0};
    while (totals.cases < cases) {
        struct test_case job;
        case_draw(&seed, shape, &job);
        if (spans_leaves(&job) && (!most_orders || count_orders(&job) <= (double)most_orders))
            run_case(&job, most_orders > 0, &totals);
        case_free(&job);
    }
    return totals;
}
