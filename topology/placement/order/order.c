/*
 * The order of the hosts: the cheapest that a bounded search finds. With several GPU types, the
 * hosts of each are ordered as a job of their own.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/order/search.h"
#include "topology/placement/placement.h"

/* Fills in the rack of each placed host. */
static int find_racks(struct pt_placement *placement, struct pt_error *error)
{
    int count = placement->host_count;
    struct pt_name *members = calloc((size_t)count + 1, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    for (int i = 0; i < count; i++)
        members[i] = (struct pt_name){pt_rack_name(&placement->hosts[i]), i};
    pt_names_sort(members, count);

    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && !strcmp(members[end].name, members[first].name))
            end++;
        /* An ordinary NVSwitch node can have a clique too, all to itself. */
        int senior = members[first].index;
        bool rack =
            *members[first].name && (end - first > 1 || placement->hosts[senior].node->rack_nodes);
        for (int i = first; i < end; i++)
            placement->placed[members[i].index].rack = rack ? senior : PT_NO_RACK;
    }
    free(members);
    return 0;
}

enum { MOST_TURNS = 8, EXACT_WORK = 3000000 };

/* Every node of a step runs the search, so a small job gets little work, and any job a bound. */
static int64_t work_budget(const struct pt_problem *problem)
{
    int64_t hosts = problem->host_count, ranks = problem->placement->spec.world;
    return pt_min(pt_min(20000 * hosts, 700000 + 350 * ranks), 50000000);
}

static int compare_nothing(const struct pt_problem *problem, int a, int b)
{
    (void)problem, (void)a, (void)b;
    return 0;
}

static int compare_names(const struct pt_problem *problem, int a, int b)
{
    return strverscmp(problem->placement->hosts[a].name, problem->placement->hosts[b].name);
}

static const char *leaf_name(const struct pt_path *path)
{
    return path->depth ? path->switches[path->depth - 1] : "";
}

static int compare_leaf_names(const struct pt_problem *problem, int a, int b)
{
    const struct pt_host *hosts = problem->placement->hosts;
    return strverscmp(leaf_name(&hosts[a].path), leaf_name(&hosts[b].path));
}

/* Of the orders that plain sorting gives, the least cross-switch traffic becomes the cap. */
static void offer_sorted(struct pt_order_search *search, const int *order)
{
    pt_search_load(search, order);
    pt_search_lower_cap(search, search->cost.switches);
    pt_search_keep(search);
}

static void offer_sorted_orders(struct pt_order_search *search, int *order)
{
    static pt_host_comparison *const sorts[] = {compare_nothing, compare_names, compare_leaf_names};
    offer_sorted(search, search->problem->by_switch);
    offer_sorted(search, search->problem->by_switch_name);
    for (int i = 0; i < PT_COUNT(sorts); i++) {
        pt_sort_hosts(search->problem, order, sorts[i]);
        offer_sorted(search, order);
    }
}

/* Where `rank` goes if the rings turn, and the pipeline turns round, to bring `origin` to 0. */
static int turn(const struct pt_spec *spec, int rank, struct pt_degrees origin)
{
    const struct pt_degrees *size = &spec->degrees;
    struct pt_degrees at = pt_grid_coordinates(spec, rank);
    at.tp = (at.tp - origin.tp + size->tp) % size->tp;
    at.cp = (at.cp - origin.cp + size->cp) % size->cp;
    at.dp = (at.dp - origin.dp + size->dp) % size->dp;
    at.pp = origin.pp ? size->pp - 1 - at.pp : at.pp;
    return pt_grid_rank(spec, &at);
}

/* Offers the best order turned so that the host at `position` is first, if hosts stay whole. */
static void offer_turned(struct pt_order_search *search, int position, int *order)
{
    const struct pt_spec *spec = &search->problem->placement->spec;
    int count = search->problem->host_count, tasks = spec->world / count;
    struct pt_degrees origin = pt_grid_coordinates(spec, position * tasks);
    for (int i = 0; i < count; i++)
        order[i] = -1;
    for (int i = 0; i < count; i++) {
        int *target = &order[turn(spec, i * tasks, origin) / tasks];
        if (*target >= 0)
            return;
        *target = search->best[i];
    }
    pt_search_offer(search, order);
}

/* Tries the job's symmetries, which cost nothing, to bring Slurm's first host to the front. */
static void favour_first_host(struct pt_order_search *search, int *order)
{
    const struct pt_problem *problem = search->problem;
    int count = problem->host_count;
    if (problem->sites[search->best[0]].kind == 0)
        return;
    for (int i = 0; i < count; i++)
        order[i] = search->best[count - 1 - i];
    pt_search_offer(search, order);
    for (int i = 0, turns = 0; i < count && turns < MOST_TURNS && problem->equal_hosts; i++) {
        int position = i % 2 ? count - 1 - i / 2 : i / 2; /* the end stages first */
        if (problem->sites[search->best[position]].kind == 0 &&
            problem->sites[search->best[0]].kind != 0) {
            offer_turned(search, position, order);
            turns++;
        }
    }
}

/* Writes the best order, with the hosts of each kind in Slurm's. The search is spent after it. */
static void deal_hosts(struct pt_order_search *search, int *order)
{
    const struct pt_problem *problem = search->problem;
    int *first = search->order, *next = search->position;
    for (int host = problem->host_count - 1; host >= 0; host--) {
        next[host] = first[problem->sites[host].kind];
        first[problem->sites[host].kind] = host;
    }
    for (int i = 0; i < problem->host_count; i++) {
        int kind = problem->sites[search->best[i]].kind;
        order[i] = first[kind];
        first[kind] = next[order[i]];
    }
}

static int run_search(struct pt_order_search *search, int *order, struct pt_error *error)
{
    int64_t budget = work_budget(search->problem);
    offer_sorted_orders(search, order);
    search->work = 0;
    if (pt_search_construct(search, budget / 2, error))
        return -1;
    if (!pt_search_is_small(search->problem) || !pt_search_exhaust(search, EXACT_WORK)) {
        pt_search_anneal(search, pt_max(budget, search->work + budget / 2));
        favour_first_host(search, order);
    }
    deal_hosts(search, order);
    return 0;
}

static int order_hosts(struct pt_placement *placement, const struct pt_flows *flows,
                       struct pt_error *error)
{
    struct pt_problem problem;
    struct pt_order_search search = {0};
    bool failed = pt_problem_describe(placement, flows, &problem, error);
    if (!failed && (problem.kind_count == 1 || !flows->count))
        memcpy(placement->order, problem.by_switch, problem.host_count * sizeof *placement->order);
    else if (!failed)
        failed = pt_problem_connect(&problem, error) || pt_search_start(&problem, &search, error) ||
                 run_search(&search, placement->order, error);
    pt_search_free(&search);
    pt_problem_free(&problem);
    return failed ? -1 : 0;
}

/* The layout that one type's ranks have among themselves; or the nearest, if they have none. */
static struct pt_spec part_of(const struct pt_placement *placement, int ranks)
{
    struct pt_spec spec = placement->spec;
    struct pt_degrees *by = &spec.degrees;
    spec.world = ranks;
    if (placement->arrangement.boundary == PT_BOUNDARY_STAGES) {
        by->pp = ranks / pt_stage_size(by);
        return spec;
    }
    if (placement->arrangement.boundary != PT_BOUNDARY_REPLICAS)
        by->pp = 1;
    pt_shrink_groups(&spec, ranks / by->pp);
    return spec;
}

static int order_part(struct pt_placement *part, struct pt_error *error)
{
    struct pt_flows flows;
    bool failed = pt_flows_build(&part->spec, &part->weights, &flows, error) ||
                  find_racks(part, error) || order_hosts(part, &flows, error);
    pt_flows_free(&flows);
    return failed ? -1 : 0;
}

/* Room for any one type. */
struct type_scratch {
    struct pt_placement part;
    struct pt_host *hosts;
    int *origin; /* of each of those, among all the hosts */
};

/* `before` hosts of earlier types come first in each round. */
static int order_type(struct pt_placement *placement, int type, int before,
                      struct type_scratch *scratch, struct pt_error *error)
{
    struct pt_placement *part = &scratch->part;
    part->spec = part_of(placement, placement->types.types[type].ranks);
    part->host_count = 0;
    for (int host = 0; host < placement->host_count; host++) {
        if (placement->placed[host].type != type)
            continue;
        scratch->hosts[part->host_count] = placement->hosts[host];
        scratch->origin[part->host_count++] = host;
    }
    if (order_part(part, error))
        return -1;
    int rounds = placement->arrangement.rounds, run = part->host_count / rounds;
    for (int i = 0; i < part->host_count; i++)
        placement->order[i / run * (placement->host_count / rounds) + before + i % run] =
            scratch->origin[part->order[i]];
    return 0;
}

static int order_by_type(struct pt_placement *placement, struct pt_error *error)
{
    size_t count = (size_t)placement->host_count;
    struct type_scratch scratch = {.part = {.weights = placement->weights,
                                            .placed = calloc(count, sizeof(struct pt_placed_host)),
                                            .order = calloc(count, sizeof(int))},
                                   .hosts = calloc(count, sizeof(struct pt_host)),
                                   .origin = calloc(count, sizeof(int))};
    scratch.part.hosts = scratch.hosts;
    int status = scratch.part.placed && scratch.part.order && scratch.hosts && scratch.origin
                     ? 0
                     : pt_out_of_memory(error);
    for (int type = 0, before = 0; !status && type < placement->types.count; type++) {
        status = order_type(placement, type, before, &scratch, error);
        before += placement->types.types[type].hosts / placement->arrangement.rounds;
    }
    free(scratch.part.placed);
    free(scratch.part.order);
    free(scratch.hosts);
    free(scratch.origin);
    return status;
}

int pt_order_hosts(struct pt_placement *placement, const struct pt_flows *flows,
                   struct pt_error *error)
{
    if (find_racks(placement, error))
        return -1;
    return placement->types.count > 1 ? order_by_type(placement, error)
                                      : order_hosts(placement, flows, error);
}
