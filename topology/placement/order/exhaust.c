/*
 * The exact answer for a small job, by branch and bound over the orders of its kinds of host. One
 * pass finds the least cross-switch traffic, and another the cheapest order that stays near that.
 */
#include "common/arithmetic.h"
#include "topology/placement/order/search.h"

enum {
    MOST_HOSTS = 16,
    MOST_ORDERS = 200000,
    SLACK = 50, /* the cap is one part in this many above the least */
};

struct branch_and_bound {
    struct pt_order_search *search;
    int64_t limit;
    bool switches_only;
    int64_t least; /* cross-switch traffic so far */
    int order[MOST_HOSTS];
    int elder[MOST_HOSTS]; /* the last host before it of its kind, or -1 */
    struct pt_order_cost price[MOST_HOSTS][MOST_HOSTS]; /* of a unit of traffic on one rail */
};

/* The first hosts of an order. */
struct prefix {
    int hosts, units;
    unsigned left;             /* the set of the others */
    struct pt_order_cost cost; /* of the edges within it */
    int64_t open[MOST_HOSTS];  /* by host: the weight of its edges to units after it */
};

bool pt_search_is_small(const struct pt_problem *problem)
{
    if (problem->host_count > MOST_HOSTS)
        return false;
    int64_t orders = 1;
    int alike[MOST_HOSTS] = {0};
    for (int host = 0; host < problem->host_count; host++)
        orders = orders * (host + 1) / ++alike[problem->sites[host].kind];
    return orders <= MOST_ORDERS;
}

static void extend(struct branch_and_bound *tree, struct prefix *prefix, int host)
{
    struct pt_order_search *search = tree->search;
    const struct pt_problem *problem = search->problem;
    const struct pt_host_site *site = &problem->sites[host];
    int first = prefix->units, end = first + site->units;
    for (int i = 0; i < site->units; i++)
        pt_search_seat(search, first + i, &problem->seats[site->first_seat + i]);
    for (int unit = first; unit < end; unit++) {
        for (int i = problem->first_edge[unit]; i < problem->first_edge[unit + 1]; i++) {
            const struct pt_edge *edge = &problem->edges[i];
            if (edge->to >= end) {
                prefix->open[host] += edge->weight;
            } else if (edge->to < first) {
                const struct pt_seat *peer = &search->seats[edge->to];
                prefix->open[peer->host] -= edge->weight;
                pt_add_cost(problem, &search->seats[unit], peer, edge, &prefix->cost);
            }
        }
    }
    search->work += (problem->first_edge[end] - problem->first_edge[first]) / 2 + MOST_HOSTS;
    tree->order[prefix->hosts++] = host;
    prefix->units = end;
    prefix->left &= ~(1U << host);
}

/* No order that starts so costs less: each open edge must reach at least the nearest host left. */
static struct pt_order_cost bound(const struct branch_and_bound *tree, const struct prefix *prefix)
{
    struct pt_order_cost cost = prefix->cost;
    for (int i = 0; i < prefix->hosts && prefix->left; i++) {
        int host = tree->order[i];
        struct pt_order_cost nearest = {INT32_MAX, INT32_MAX};
        for (unsigned left = prefix->left; left; left &= left - 1) {
            struct pt_order_cost price = tree->price[host][__builtin_ctz(left)];
            nearest.total = pt_min(nearest.total, price.total);
            nearest.switches = pt_min(nearest.switches, price.switches);
        }
        cost.total += prefix->open[host] * nearest.total;
        cost.switches += prefix->open[host] * nearest.switches;
    }
    return cost;
}

static bool promising(const struct branch_and_bound *tree, struct pt_order_cost cost)
{
    const struct pt_order_search *search = tree->search;
    if (tree->switches_only)
        return cost.switches < tree->least;
    return cost.switches <= search->cap &&
           pt_search_score_of(search, cost, tree->order[0]) < search->best_score;
}

/* Takes in the order in hand. */
static void record(struct branch_and_bound *tree)
{
    tree->least = pt_min(tree->least, tree->search->cost.switches);
    pt_search_lower_cap(tree->search, tree->least + tree->least / SLACK);
    pt_search_keep(tree->search);
}

static void descend(struct branch_and_bound *tree, const struct prefix *prefix)
{
    if (!prefix->left) {
        pt_search_load(tree->search, tree->order);
        record(tree);
    }
    for (unsigned left = prefix->left; left && tree->search->work < tree->limit; left &= left - 1) {
        int host = __builtin_ctz(left), elder = tree->elder[host];
        if (elder >= 0 && prefix->left >> elder & 1)
            continue;
        struct prefix longer = *prefix;
        extend(tree, &longer, host);
        if (promising(tree, bound(tree, &longer)))
            descend(tree, &longer);
    }
}

static void compare_hosts(struct branch_and_bound *tree)
{
    const struct pt_problem *problem = tree->search->problem;
    for (int a = 0; a < problem->host_count; a++) {
        tree->elder[a] = -1;
        for (int b = 0; b < problem->host_count; b++) {
            struct pt_seat from = problem->seats[problem->sites[a].first_seat];
            struct pt_seat to = problem->seats[problem->sites[b].first_seat];
            to.rails = from.rails;
            pt_add_cost(problem, &from, &to, &(struct pt_edge){.weight = 1, .aligned = 1},
                        &tree->price[a][b]);
            if (b < a && problem->sites[a].kind == problem->sites[b].kind)
                tree->elder[a] = b;
        }
    }
}

bool pt_search_exhaust(struct pt_order_search *search, int64_t limit)
{
    struct branch_and_bound tree = {.search = search, .limit = limit, .least = search->cap};
    struct prefix empty = {.left = (1U << search->problem->host_count) - 1};
    compare_hosts(&tree);
    pt_search_load(search, search->best);
    record(&tree);
    tree.switches_only = true;
    descend(&tree, &empty);
    tree.switches_only = false;
    descend(&tree, &empty);
    return search->work < limit;
}
