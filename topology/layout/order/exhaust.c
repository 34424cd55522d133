/* The exact answer for a tiny job: every order of its kinds of host. */
#include "topology/layout/order/search.h"

enum { MOST_HOSTS = 16 };

/* Sorted by kind, and within one in Slurm's order. */
static int compare_kinds(const struct pt_problem *problem, int a, int b)
{
    return problem->sites[a].kind - problem->sites[b].kind;
}

static int64_t count_orders(const struct pt_problem *problem, const int *sorted)
{
    int64_t orders = 1;
    for (int i = 1, alike = 1; i < problem->host_count; i++) {
        alike = compare_kinds(problem, sorted[i - 1], sorted[i]) ? 1 : alike + 1;
        orders = orders * (i + 1) / alike;
    }
    return orders;
}

static void swap(int *a, int *b)
{
    int saved = *a;
    *a = *b;
    *b = saved;
}

/* Steps to the next order of kinds in dictionary order. Returns the first change, or -1. */
static int advance(const struct pt_problem *problem, int *order)
{
    int last = problem->host_count - 1, pivot = last - 1, larger = last;
    while (pivot >= 0 && compare_kinds(problem, order[pivot], order[pivot + 1]) >= 0)
        pivot--;
    if (pivot < 0)
        return -1;
    while (compare_kinds(problem, order[larger], order[pivot]) <= 0)
        larger--;
    swap(&order[pivot], &order[larger]);
    for (int low = pivot + 1, high = last; low < high; low++, high--)
        swap(&order[low], &order[high]);
    return pivot;
}

bool pt_search_exhaust(struct pt_search *search, int64_t limit)
{
    const struct pt_problem *problem = search->problem;
    int count = problem->host_count, order[MOST_HOSTS];
    if (count > MOST_HOSTS)
        return false;
    pt_sort_hosts(problem, order, compare_kinds);
    /* A step moves about three hosts, and prices their edges twice. */
    int64_t edges = problem->first_edge[problem->unit_count] + 2 * problem->unit_count;
    if (count_orders(problem, order) > (limit - search->work) / (6 * edges / count))
        return false;

    pt_search_offer(search, order);
    for (int changed; (changed = advance(problem, order)) >= 0;) {
        pt_search_put(search, changed, order + changed, count - changed, true);
        pt_search_keep(search);
    }
    return true;
}
