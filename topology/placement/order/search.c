#include "topology/placement/order/search.h"

#include <stdlib.h>
#include <string.h>

/* Ranks. It keeps the weight of an edge within an int. */
enum { LARGEST_UNIT = 64 };

struct sorting {
    const struct pt_problem *problem;
    pt_host_comparison *compare;
};

static int compare_hosts(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    int a = *(const int *)left, b = *(const int *)right;
    int order = sorting->compare(sorting->problem, a, b);
    return order ? order : a - b;
}

void pt_sort_hosts(const struct pt_problem *problem, int *hosts, pt_host_comparison *compare)
{
    for (int i = 0; i < problem->host_count; i++)
        hosts[i] = i;
    qsort_r(hosts, problem->host_count, sizeof *hosts, compare_hosts,
            &(struct sorting){problem, compare});
}

static const struct pt_path *path_of(const struct pt_problem *problem, int host)
{
    return &problem->placement->hosts[host].path;
}

static int compare_paths(const struct pt_problem *problem, int a, int b)
{
    return pt_path_compare(path_of(problem, a), path_of(problem, b));
}

static int compare_switches(const struct pt_problem *problem, int a, int b)
{
    for (int level = 0; level < PT_MAX_LEVELS; level++)
        if (problem->sites[a].switches[level] != problem->sites[b].switches[level])
            return problem->sites[a].switches[level] - problem->sites[b].switches[level];
    return 0;
}

static int compare_kinds(const struct pt_problem *problem, int a, int b)
{
    const struct pt_host_site *left = &problem->sites[a], *right = &problem->sites[b];
    uint64_t left_gpus = problem->placement->hosts[a].gpus;
    uint64_t right_gpus = problem->placement->hosts[b].gpus;
    if (left->leaf != right->leaf)
        return left->leaf - right->leaf;
    if (left->rack != right->rack)
        return left->rack - right->rack;
    if (left->units != right->units)
        return left->units - right->units;
    return (left_gpus > right_gpus) - (left_gpus < right_gpus);
}

/* Names the switches of one level. A host with no switch that far down stands for itself. */
static void name_switches(struct pt_problem *problem, int level)
{
    const int *hosts = problem->by_switch_name;
    for (int first = 0, end; first < problem->host_count; first = end) {
        const struct pt_path *path = path_of(problem, hosts[first]);
        int senior = hosts[first];
        for (end = first + 1; level < path->depth && end < problem->host_count &&
                              pt_path_shared(path, path_of(problem, hosts[end])) > level;
             end++)
            senior = (int)pt_min(senior, hosts[end]);
        for (int i = first; i < end; i++)
            problem->sites[hosts[i]].switches[level] = senior;
    }
}

static void find_switches(struct pt_problem *problem)
{
    pt_sort_hosts(problem, problem->by_switch_name, compare_paths);
    for (int level = 0; level < PT_MAX_LEVELS; level++)
        name_switches(problem, level);
    for (int i = 0, leaf = 0; i < problem->host_count; i++) {
        int host = problem->by_switch_name[i];
        if (!i || !pt_path_equal(path_of(problem, host), path_of(problem, leaf)))
            leaf = host;
        problem->sites[host].leaf = leaf;
        problem->sites[host].depth = path_of(problem, host)->depth;
    }
}

/* `hosts` is scratch. */
static void find_kinds(struct pt_problem *problem, int *hosts)
{
    pt_sort_hosts(problem, hosts, compare_kinds);
    for (int i = 0, kind = 0; i < problem->host_count; i++) {
        if (!i || compare_kinds(problem, kind, hosts[i])) {
            kind = hosts[i];
            problem->kind_count++;
        }
        problem->sites[hosts[i]].kind = kind;
    }
}

/* Which GPUs the tasks get is settled later. This expects the first ones, in PCI order. */
static void list_seats(struct pt_problem *problem, int host)
{
    const struct pt_host_site *site = &problem->sites[host];
    uint64_t left = problem->placement->hosts[host].gpus;
    for (int unit = 0; unit < site->units; unit++) {
        uint64_t before = left;
        for (int i = 0; i < problem->unit_size; i++)
            left &= left - 1;
        problem->seats[site->first_seat + unit] =
            (struct pt_seat){.host = host,
                             .leaf = site->leaf,
                             .rack = site->rack == PT_NO_RACK ? host : site->rack,
                             .rails = (int)(pt_mix64(before ^ left) & INT32_MAX)};
    }
}

static void choose_unit(struct pt_problem *problem)
{
    const struct pt_host *hosts = problem->placement->hosts;
    int common = hosts[0].tasks;
    problem->equal_hosts = true;
    for (int i = 1; i < problem->host_count; i++) {
        common = pt_greatest_common_divisor(common, hosts[i].tasks);
        problem->equal_hosts &= hosts[i].tasks == hosts[0].tasks;
    }
    problem->unit_size = (int)pt_max(1, pt_min(common, LARGEST_UNIT));
    while (common % problem->unit_size)
        problem->unit_size--;
    problem->unit_count = problem->placement->spec.world / problem->unit_size;
}

int pt_problem_describe(const struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_problem *problem, struct pt_error *error)
{
    int count = placement->host_count;
    *problem = (struct pt_problem){.placement = placement, .flows = flows, .host_count = count};
    choose_unit(problem);
    problem->sites = calloc(count, sizeof *problem->sites);
    problem->seats = calloc(problem->unit_count, sizeof *problem->seats);
    problem->by_switch = calloc(count, sizeof *problem->by_switch);
    problem->by_switch_name = calloc(count, sizeof *problem->by_switch_name);
    if (!problem->sites || !problem->seats || !problem->by_switch || !problem->by_switch_name)
        return pt_out_of_memory(error);

    find_switches(problem);
    for (int host = 0, seat = 0; host < count; host++) {
        struct pt_host_site *site = &problem->sites[host];
        site->rack = placement->placed[host].rack;
        site->units = placement->hosts[host].tasks / problem->unit_size;
        site->first_seat = seat;
        seat += site->units;
        list_seats(problem, host);
    }
    find_kinds(problem, problem->by_switch);
    pt_sort_hosts(problem, problem->by_switch, compare_switches);
    return 0;
}

/* Appends the edges of `unit`, one for each peer. `edge_to` has the last edge to each unit. */
static void connect_unit(struct pt_problem *problem, int unit, int *edge_to)
{
    int size = problem->unit_size, first = problem->first_edge[unit], end = first;
    for (int offset = 0; offset < size; offset++) {
        struct pt_flow list[PT_MAX_FLOWS];
        for (int i = pt_flows_of(problem->flows, unit * size + offset, list); i--;) {
            int to = list[i].peer / size;
            if (to == unit)
                continue;
            if (edge_to[to] < first) {
                edge_to[to] = end;
                problem->edges[end++] = (struct pt_edge){.to = to};
            }
            struct pt_edge *edge = &problem->edges[edge_to[to]];
            edge->weight += list[i].weight;
            edge->aligned += list[i].peer % size == offset ? list[i].weight : 0;
        }
    }
    problem->first_edge[unit + 1] = end;
}

static int connect_units(struct pt_problem *problem, int *edge_to, struct pt_error *error)
{
    size_t most = (size_t)problem->unit_size * PT_MAX_FLOWS, capacity = 0;
    for (int unit = 0; unit < problem->unit_count; unit++)
        edge_to[unit] = -1;
    for (int unit = 0; unit < problem->unit_count; unit++) {
        if (problem->first_edge[unit] + most > capacity) {
            capacity += capacity / 4 + most;
            struct pt_edge *edges = reallocarray(problem->edges, capacity, sizeof *edges);
            if (!edges)
                return pt_out_of_memory(error);
            problem->edges = edges;
        }
        connect_unit(problem, unit, edge_to);
    }
    return 0;
}

int pt_problem_connect(struct pt_problem *problem, struct pt_error *error)
{
    int *edge_to = calloc(problem->unit_count, sizeof *edge_to);
    problem->first_edge = calloc(problem->unit_count + 1, sizeof *problem->first_edge);
    int status = edge_to && problem->first_edge ? connect_units(problem, edge_to, error)
                                                : pt_out_of_memory(error);
    free(edge_to);
    return status;
}

void pt_problem_free(struct pt_problem *problem)
{
    free(problem->sites);
    free(problem->seats);
    free(problem->by_switch);
    free(problem->by_switch_name);
    free(problem->first_edge);
    free(problem->edges);
}

/* For cross-switch traffic above the cap: a search may pass there, but should not stay. */
enum { PRICE_EXCESS = 64 };

/* Keeps a score within its type. */
#define MOST_EXCESS (INT64_C(1) << 44)

/* As if all the seats were in one rack. Free it even if this fails. */
static int start_straddle(const struct pt_problem *problem, struct pt_straddle *straddle,
                          struct pt_error *error)
{
    bool racks = false;
    for (int host = 0; host < problem->host_count; host++)
        racks |= problem->sites[host].rack != PT_NO_RACK;

    *straddle = (struct pt_straddle){.unit_size = problem->unit_size};
    for (int i = 0; i < problem->flows->count && racks; i++) {
        const struct pt_groups *groups = &problem->flows->groups[i];
        if (groups->kind != PT_GRID_TP && groups->kind != PT_GRID_EP && groups->kind != PT_GRID_ETP)
            continue;
        int *cuts = calloc(problem->placement->spec.world / groups->size, sizeof *cuts);
        if (!cuts)
            return pt_out_of_memory(error);
        straddle->kinds[straddle->kind_count] = groups;
        straddle->cuts[straddle->kind_count++] = cuts;
    }
    return 0;
}

/* Follows `unit` to `rack`, before `seats` does. */
static void move_straddle(struct pt_straddle *straddle, const struct pt_seat *seats, int unit,
                          int rack)
{
    int size = straddle->unit_size;
    for (int i = 0; i < straddle->kind_count; i++) {
        const struct pt_groups *groups = straddle->kinds[i];
        for (int rank = unit * size; rank < (unit + 1) * size; rank++) {
            int place = groups->place[rank], own = place % groups->size;
            int *cuts = &straddle->cuts[i][place / groups->size], before = *cuts;
            for (int step = own ? -1 : 1; step <= 1 && own + step < groups->size; step += 2) {
                int peer = groups->members[place + step] / size;
                if (peer != unit)
                    *cuts += (seats[peer].rack != rack) - (seats[peer].rack != seats[unit].rack);
            }
            straddle->weight +=
                (int64_t)((*cuts > 0) - (before > 0)) * groups->size * groups->weight;
        }
    }
}

int pt_search_start(const struct pt_problem *problem, struct pt_order_search *search,
                    struct pt_error *error)
{
    int count = problem->host_count;
    *search = (struct pt_order_search){
        .problem = problem,
        .order = calloc(count, sizeof(int)),
        .first_unit = calloc(count, sizeof(int)),
        .position = calloc(count, sizeof(int)),
        .seats = calloc(problem->unit_count, sizeof(struct pt_seat)),
        .cap = INT64_MAX,
        .best = calloc(count, sizeof(int)),
        .best_score = INT64_MAX,
        .cheapest = calloc(count, sizeof(int)),
        .cheapest_total = INT64_MAX,
    };
    if (search->order && search->first_unit && search->position && search->seats && search->best &&
        search->cheapest)
        return start_straddle(problem, &search->straddle, error);
    return pt_out_of_memory(error);
}

void pt_search_free(struct pt_order_search *search)
{
    free(search->order);
    free(search->first_unit);
    free(search->position);
    free(search->seats);
    free(search->best);
    free(search->cheapest);
    for (int i = 0; i < search->straddle.kind_count; i++)
        free(search->straddle.cuts[i]);
}

/* The cost of the edges from `unit` to units from `least` on, if it had `seat`. */
static struct pt_order_cost price_unit(const struct pt_order_search *search, int unit,
                                       struct pt_seat seat, int least)
{
    const struct pt_problem *problem = search->problem;
    const struct pt_edge *edge = problem->edges + problem->first_edge[unit];
    const struct pt_edge *end = problem->edges + problem->first_edge[unit + 1];
    struct pt_order_cost cost = {0};
    for (; edge < end; edge++)
        if (edge->to >= least)
            pt_add_cost(problem, &seat, &search->seats[edge->to], edge, &cost);
    return cost;
}

static void reprice(struct pt_order_search *search, int unit, struct pt_seat seat)
{
    const int *first_edge = search->problem->first_edge;
    if (!memcmp(&seat, &search->seats[unit], sizeof seat))
        return;
    struct pt_order_cost before = price_unit(search, unit, search->seats[unit], 0);
    struct pt_order_cost after = price_unit(search, unit, seat, 0);
    search->cost.total += after.total - before.total;
    search->cost.switches += after.switches - before.switches;
    search->work += INT64_C(2) * (first_edge[unit + 1] - first_edge[unit] + 2);
}

void pt_search_seat(struct pt_order_search *search, int unit, const struct pt_seat *seat)
{
    struct pt_straddle *straddle = &search->straddle;
    if (straddle->kind_count && seat->rack != search->seats[unit].rack) {
        move_straddle(straddle, search->seats, unit, seat->rack);
        search->work += INT64_C(2) * straddle->kind_count * straddle->unit_size;
    }
    search->seats[unit] = *seat;
}

void pt_search_put(struct pt_order_search *search, int position, const int *hosts, int count,
                   bool priced)
{
    const struct pt_problem *problem = search->problem;
    int64_t straddling = search->straddle.weight;
    for (int i = 0, unit = search->first_unit[position]; i < count; i++, position++) {
        const struct pt_host_site *site = &problem->sites[hosts[i]];
        search->order[position] = hosts[i];
        search->first_unit[position] = unit;
        search->position[hosts[i]] = position;
        for (int seat = site->first_seat; seat < site->first_seat + site->units; seat++, unit++) {
            if (priced)
                reprice(search, unit, problem->seats[seat]);
            pt_search_seat(search, unit, &problem->seats[seat]);
        }
        search->work += site->units;
    }
    if (priced)
        search->cost.total += PT_PRICE_NVLINK * (search->straddle.weight - straddling);
}

void pt_search_load(struct pt_order_search *search, const int *order)
{
    const struct pt_problem *problem = search->problem;
    pt_search_put(search, 0, order, problem->host_count, false);
    search->cost = (struct pt_order_cost){.total = PT_PRICE_NVLINK * search->straddle.weight};
    for (int unit = 0; unit < problem->unit_count; unit++) {
        struct pt_order_cost cost = price_unit(search, unit, search->seats[unit], unit);
        search->cost.total += cost.total;
        search->cost.switches += cost.switches;
    }
    search->work += problem->first_edge[problem->unit_count];
}

int64_t pt_search_score_of(const struct pt_order_search *search, struct pt_order_cost cost,
                           int first_host)
{
    int64_t excess = pt_min(pt_max(cost.switches - search->cap, 0), MOST_EXCESS);
    bool usurped = search->problem->sites[first_host].kind != 0;
    return 2 * (cost.total + (PRICE_EXCESS * excess << search->urgency)) + usurped;
}

void pt_search_lower_cap(struct pt_order_search *search, int64_t cap)
{
    search->cap = pt_min(search->cap, cap);
    if (search->best_switches > search->cap)
        search->best_score = INT64_MAX;
}

void pt_search_keep(struct pt_order_search *search)
{
    int64_t score = pt_search_score(search);
    if (score >= search->best_score || search->cost.switches > search->cap)
        return;
    search->best_score = score;
    search->best_switches = search->cost.switches;
    memcpy(search->best, search->order, search->problem->host_count * sizeof *search->best);
    search->work += search->problem->host_count / 32;
}

void pt_search_offer(struct pt_order_search *search, const int *order)
{
    pt_search_load(search, order);
    pt_search_keep(search);
    if (search->cost.total < search->cheapest_total) {
        search->cheapest_total = search->cost.total;
        memcpy(search->cheapest, order, search->problem->host_count * sizeof *order);
    }
}
