#include "topology/placement/order/problem.h"

#include <stdlib.h>

#include "common/arithmetic.h"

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
