/* The search for an order of the hosts: its problem, the order in hand, its cost, and the best. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_ORDER_SEARCH_H
#define PENTAD_TOPOLOGY_PLACEMENT_ORDER_SEARCH_H

#include "common/arithmetic.h"
#include "topology/placement/placement.h"

/*
 * The ordering of hosts, as a problem in numbers.
 *
 * Ranks are cut into units: equal runs, as long as possible while every host holds whole ones.
 * Traffic makes a graph of the units, which is the same for any order of the hosts. An order gives
 * each unit a seat, and an edge costs its weight times the prices of what lies between its seats.
 */

/* Hosts, switches and racks are all named by their first host in Slurm's order. */
struct pt_host_site {
    int units, first_seat;
    int kind; /* hosts of one kind can change places at no cost */
    int leaf, rack;
    int depth, switches[PT_MAX_LEVELS];
};

/* A host's room for one unit. */
struct pt_seat {
    int host, leaf, rack; /* a host outside any rack counts as one itself */
    int rails;            /* a hash of the GPU positions */
};

struct pt_edge {
    int to;
    int weight;
    int aligned; /* the part between ranks at the same offset in their units */
};

struct pt_problem {
    const struct pt_placement *placement;
    const struct pt_flows *flows;
    int host_count, kind_count;
    int unit_size, unit_count;
    bool equal_hosts;           /* all have as many tasks */
    struct pt_host_site *sites; /* [host_count] */
    struct pt_seat *seats;      /* [unit_count] */
    int *by_switch;        /* [host_count] neighbours together, and otherwise in Slurm's order */
    int *by_switch_name;   /* [host_count] sorted by the names on their paths */
    int *first_edge;       /* [unit_count + 1] */
    struct pt_edge *edges; /* each is listed from both ends */
};

/* Fills in all but the graph. Free the problem even if this fails. */
int pt_problem_describe(const struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_problem *problem, struct pt_error *error);

int pt_problem_connect(struct pt_problem *problem, struct pt_error *error);

void pt_problem_free(struct pt_problem *problem);

/* Sorts host indices. `compare` gets two of them; ties keep Slurm's order. */
typedef int pt_host_comparison(const struct pt_problem *problem, int a, int b);
void pt_sort_hosts(const struct pt_problem *problem, int *hosts, pt_host_comparison *compare);

/* What a unit of traffic pays for each thing that it leaves. */
enum {
    PT_PRICE_NODE = 1,
    PT_PRICE_NVLINK = 8, /* for the network, which is about that much slower */
    PT_PRICE_RAIL = 1,
    PT_PRICE_SWITCH = 4, /* for each level */
};

struct pt_order_cost {
    int64_t total;
    int64_t switches; /* cross-switch traffic: weight times the levels of switches that it leaves */
};

/* Adds the cost of an edge between two seats. */
static inline void pt_add_cost(const struct pt_problem *problem, const struct pt_seat *a,
                               const struct pt_seat *b, const struct pt_edge *edge,
                               struct pt_order_cost *cost)
{
    int64_t weight = edge->weight;
    if (a->rack == b->rack) {
        cost->total += a->host == b->host ? 0 : PT_PRICE_NODE * weight;
        return;
    }
    int64_t off_rail = a->rails == b->rails ? weight - edge->aligned : weight;
    cost->total += (PT_PRICE_NODE + PT_PRICE_NVLINK) * weight + PT_PRICE_RAIL * off_rail;
    if (a->leaf == b->leaf)
        return;
    const struct pt_host_site *from = &problem->sites[a->leaf], *to = &problem->sites[b->leaf];
    int shared = 0;
    while (shared < pt_min(from->depth, to->depth) &&
           from->switches[shared] == to->switches[shared])
        shared++;
    int64_t switches = weight * (pt_max(from->depth, to->depth) - shared);
    cost->switches += switches;
    cost->total += PT_PRICE_SWITCH * switches;
}

/*
 * The tensor and expert groups that straddle racks. A collective runs at the pace of its slowest
 * link, so beyond its edges such a group pays the network's price for all its traffic.
 */
struct pt_straddle {
    int unit_size;
    int kind_count; /* 0 if the job has no racks */
    const struct pt_groups *kinds[PT_GROUP_KINDS];
    int *cuts[PT_GROUP_KINDS]; /* by group: how many members lie in another rack than the last */
    int64_t weight;            /* of all the traffic of the groups that have cuts */
};

struct pt_order_search {
    const struct pt_problem *problem;
    int *order, *first_unit; /* [host_count] by position */
    int *position;           /* [host_count] by host */
    struct pt_seat *seats;   /* [unit_count] by unit */
    struct pt_straddle straddle;
    struct pt_order_cost cost;
    int64_t cap; /* an order with more cross-switch traffic is never the best */
    int urgency; /* how often the price of going above it is doubled, up to 10 */
    int *best;   /* [host_count] */
    int64_t best_score, best_switches;
    int *cheapest; /* [host_count] of the orders offered, whatever the cap */
    int64_t cheapest_total;
    /* Effort so far, in about the time to price an edge. Limits are set in this and not in seconds,
     * so that every node stops at the same point. */
    int64_t work;
};

/* Free the search even if this fails. */
int pt_search_start(const struct pt_problem *problem, struct pt_order_search *search,
                    struct pt_error *error);

void pt_search_free(struct pt_order_search *search);

/* The one way to change a seat. It leaves the order and the cost as they are. */
void pt_search_seat(struct pt_order_search *search, int unit, const struct pt_seat *seat);

/* Takes a whole order in hand. */
void pt_search_load(struct pt_order_search *search, const int *order);

/*
 * Puts `hosts` at `position` and after, in place of as many with as many units between them. If
 * `priced`, the cost follows, in time proportional to what moved.
 */
void pt_search_put(struct pt_order_search *search, int position, const int *hosts, int count,
                   bool priced);

/* Less is better. At equal cost, Slurm's first host should come first. */
int64_t pt_search_score_of(const struct pt_order_search *search, struct pt_order_cost cost,
                           int first_host);

/* That of the order in hand. */
static inline int64_t pt_search_score(const struct pt_order_search *search)
{
    return pt_search_score_of(search, search->cost, search->order[0]);
}

/* Forgets the best order if it is above `cap`; keep one that is not, next. */
void pt_search_lower_cap(struct pt_order_search *search, int64_t cap);

/* Keeps the order in hand if it is better than the best. */
void pt_search_keep(struct pt_order_search *search);

/* Loads and keeps. */
void pt_search_offer(struct pt_order_search *search, const int *order);

/* The ways to search. Each stops soon after search->work reaches `limit`. */

/* Offers orders built by fitting groups to switches. */
int pt_search_construct(struct pt_order_search *search, int64_t limit, struct pt_error *error);

/* Improves the best order by small changes, and tries to bring the cheapest under the cap. */
void pt_search_anneal(struct pt_order_search *search, int64_t limit);

/* Whether the problem has few enough distinct orders for the next function. */
bool pt_search_is_small(const struct pt_problem *problem);

/* Lowers the cap to 2% above the least possible, and finds the best order. True if done. */
bool pt_search_exhaust(struct pt_order_search *search, int64_t limit);

#endif
