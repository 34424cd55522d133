#include "topology/placement/order/search.h"

#include <stdlib.h>
#include <string.h>

/* For cross-switch traffic above the ceiling: a search may pass there, but should not stay. */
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
        .ceiling = INT64_MAX,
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
    int64_t excess = pt_min(pt_max(cost.switches - search->ceiling, 0), MOST_EXCESS);
    bool usurped = search->problem->sites[first_host].kind != 0;
    return 2 * (cost.total + (PRICE_EXCESS * excess << search->urgency)) + usurped;
}

void pt_search_lower_ceiling(struct pt_order_search *search, int64_t ceiling)
{
    search->ceiling = pt_min(search->ceiling, ceiling);
    if (search->best_switches > search->ceiling)
        search->best_score = INT64_MAX;
}

void pt_search_keep(struct pt_order_search *search)
{
    int64_t score = pt_search_score(search);
    if (score >= search->best_score || search->cost.switches > search->ceiling)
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
