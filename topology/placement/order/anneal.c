/*
 * Local search, in rounds that start from the best order. A round accepts changes for the worse
 * up to a threshold, which falls to nothing. Its dice are seeded, and the same on every node.
 */
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/order/search.h"

enum {
    WINDOW = 24,      /* hosts that one move may shift */
    MOST_SWAPS = 8,   /* in one move */
    MOVE_WORK = 12,   /* of choosing a move */
    ROUND_WORK = 200, /* the least for a round, for each edge */
    MOST_ROUNDS = 12,
    REPAIRS = 4,
};

struct annealing {
    struct pt_order_search *search;
    const struct pt_problem *problem;
    uint64_t dice;
    int64_t threshold;
};

/* A number in [0, count). */
static int roll(struct annealing *walk, int count)
{
    return (int)((pt_mix64(walk->dice++) >> 32) * (uint64_t)count >> 32);
}

/* Prices the move just made. If it is refused, the caller moves the hosts back. */
static bool accept(struct annealing *walk, struct pt_order_cost cost_before, int64_t score_before)
{
    struct pt_order_search *search = walk->search;
    int64_t loss = pt_search_score(search) - score_before;
    if (loss > 0 && loss > walk->threshold / 256 * roll(walk, 256)) {
        search->cost = cost_before;
        return false;
    }
    pt_search_keep(search);
    return true;
}

/* The position of a host that the one at `position` talks to; or its own. */
static int roll_peer(struct annealing *walk, int position)
{
    const struct pt_order_search *search = walk->search;
    const struct pt_problem *problem = walk->problem;
    int unit =
        search->first_unit[position] + roll(walk, problem->sites[search->order[position]].units);
    int first = problem->first_edge[unit], count = problem->first_edge[unit + 1] - first;
    if (!count)
        return position;
    return search->position[search->seats[problem->edges[first + roll(walk, count)].to].host];
}

static const struct pt_host_site *site_at(const struct annealing *walk, int position)
{
    return &walk->problem->sites[walk->search->order[position]];
}

static void swap_hosts(struct pt_order_search *search, int a, int b, bool priced)
{
    int first = search->order[a], second = search->order[b];
    pt_search_put(search, a, &second, 1, priced);
    pt_search_put(search, b, &first, 1, priced);
}

/* Swaps up to `length` pairs, from `a` and `b` on, `stride` apart: two groups, or parts of them. */
static void try_swaps(struct annealing *walk, int a, int b, int stride, int length)
{
    struct pt_order_search *search = walk->search;
    struct pt_order_cost cost = search->cost;
    int64_t score = pt_search_score(search);
    int pairs[MOST_SWAPS][2], count = 0;
    for (; length && pt_min(a, b) >= 0 && pt_max(a, b) < walk->problem->host_count;
         length--, a += stride, b += stride) {
        const struct pt_host_site *left = site_at(walk, a), *right = site_at(walk, b);
        if (left->kind == right->kind || left->units != right->units)
            continue;
        swap_hosts(search, a, b, true);
        pairs[count][0] = a;
        pairs[count++][1] = b;
    }
    if (count && !accept(walk, cost, score))
        while (count--)
            swap_hosts(search, pairs[count][0], pairs[count][1], false);
}

/* Brings a host from near one of its peers to `position`, or else any host. */
static void try_exchange(struct annealing *walk, int position)
{
    int count = walk->problem->host_count, other = roll(walk, count);
    if (count > WINDOW) {
        int peer = roll_peer(walk, position);
        const struct pt_host_site *own = site_at(walk, position), *theirs = site_at(walk, peer);
        if (own->kind == theirs->kind)
            return;
        /* Hosts of a kind tend to be near each other in the graph, so a few steps find another. */
        other = peer;
        for (int steps = 1 + roll(walk, 4); steps; steps--) {
            int next = roll(walk, 2) ? roll_peer(walk, other) : roll(walk, count);
            other = site_at(walk, next)->leaf == theirs->leaf ? next : other;
        }
    }
    if (roll(walk, 2)) {
        try_swaps(walk, position, other, 0, 1);
        return;
    }
    int stride = roll_peer(walk, position) - position;
    try_swaps(walk, position, other, stride, 2 + roll(walk, MOST_SWAPS - 1) / (1 + roll(walk, 3)));
}

/* Reverses a run of hosts, or exchanges its two ends, of which one may be empty. */
static void try_shift(struct annealing *walk)
{
    struct pt_order_search *search = walk->search;
    int count = walk->problem->host_count, length = 2 + roll(walk, (int)pt_min(count, WINDOW) - 1);
    int position = roll(walk, count - length + 1), before[WINDOW], after[WINDOW];
    memcpy(before, search->order + position, length * sizeof *before);

    bool reverse = !roll(walk, 3), changed = false;
    int head = 1 + roll(walk, length - 1) / (1 + roll(walk, 4));
    int tail = roll(walk, length - head + 1) / (1 + roll(walk, 4));
    for (int i = 0; i < length; i++) {
        int from = reverse              ? length - 1 - i
                   : i < tail           ? length - tail + i
                   : i >= length - head ? i - (length - head)
                                        : i - tail + head;
        after[i] = before[from];
        changed |= walk->problem->sites[after[i]].kind != walk->problem->sites[before[i]].kind;
    }
    if (!changed)
        return;
    struct pt_order_cost cost = search->cost;
    int64_t score = pt_search_score(search);
    pt_search_put(search, position, after, length, true);
    if (!accept(walk, cost, score))
        pt_search_put(search, position, before, length, false);
}

static void run_round(struct annealing *walk, const int *start, int64_t heat, int64_t limit)
{
    struct pt_order_search *search = walk->search;
    int count = walk->problem->host_count;
    /* Only shifts change the order of unequal hosts; but in a large job they cost much. */
    int shift_odds = count > WINDOW ? 16 : walk->problem->equal_hosts ? 4 : 2;
    pt_search_load(search, start);
    /* The last fifth is cold. */
    int64_t span = pt_max(limit - search->work, 1), cold = limit - span / 5;
    while (search->work < limit) {
        walk->threshold = heat * (pt_max(cold - search->work, 0) * 256 / span) / 256;
        search->work += MOVE_WORK;
        if (roll(walk, shift_odds))
            try_exchange(walk, roll(walk, count));
        else
            try_shift(walk);
    }
}

/* In points of score, about what it costs to part two hosts in a group of that weight. */
static int64_t heat_for(const struct pt_problem *problem, const struct pt_groups *groups)
{
    int tasks = problem->placement->spec.world / problem->host_count;
    return INT64_C(4) * PT_PRICE_SWITCH * groups->weight * tasks;
}

/* Presses the cheapest order ever harder, so that it gives up the least that the cap needs. */
static void repair(struct annealing *walk, int64_t limit)
{
    struct pt_order_search *search = walk->search;
    const int *start = search->cheapest;
    for (int left = REPAIRS; left; left--, start = search->order) {
        run_round(walk, start, 0, search->work + (limit - search->work) / left);
        search->urgency += 3;
    }
    search->urgency = 0;
}

void pt_search_anneal(struct pt_order_search *search, int64_t limit)
{
    const struct pt_problem *problem = search->problem;
    struct annealing walk = {.search = search, .problem = problem};
    if (search->cheapest_total < search->best_score / 2)
        repair(&walk, search->work + (limit - search->work) * 3 / 4);

    int64_t edges = problem->first_edge[problem->unit_count] + problem->unit_count;
    int64_t rounds = pt_min((limit - search->work) / (ROUND_WORK * edges), MOST_ROUNDS);

    /* With no time to cool down, it is best to stay cold. */
    if (rounds < 1 && search->work < limit)
        run_round(&walk, search->best, 0, limit);
    for (int64_t left = rounds; left > 0; left--) {
        const struct pt_flows *flows = problem->flows;
        const struct pt_groups *groups =
            &flows->groups[flows->count - 1 - (left - 1) % flows->count];
        run_round(&walk, search->best, heat_for(problem, groups),
                  search->work + (limit - search->work) / left);
    }
}
