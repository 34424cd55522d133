/* The state of the search for an order of the hosts: the one in hand, its cost, and the best. */
#ifndef PENTAD_TOPOLOGY_LAYOUT_ORDER_SEARCH_H
#define PENTAD_TOPOLOGY_LAYOUT_ORDER_SEARCH_H

#include "topology/layout/order/problem.h"

/* What a unit of traffic pays for each thing that it leaves. */
enum {
    PT_PRICE_NODE = 1,
    PT_PRICE_NVLINK = 8, /* for the network, which is about that much slower */
    PT_PRICE_RAIL = 1,
    PT_PRICE_SWITCH = 4, /* for each level */
};

struct pt_cost {
    int64_t total;
    int64_t switches; /* cross-switch traffic: weight times the levels of switches that it leaves */
};

struct pt_search {
    const struct pt_problem *problem;
    int *order, *first_unit; /* [host_count] by position */
    int *position;           /* [host_count] by host */
    struct pt_seat *seats;   /* [unit_count] by unit */
    struct pt_cost cost;
    int64_t ceiling; /* an order with more cross-switch traffic is never the best */
    int *best;       /* [host_count] */
    int64_t best_score;
    /* Effort so far, in about the time to price an edge. Limits are set in this and not in seconds,
     * so that every node stops at the same point. */
    int64_t work;
};

/* Free the search even if this fails. */
int pt_search_start(const struct pt_problem *problem, struct pt_search *search,
                    struct pt_error *error);

void pt_search_free(struct pt_search *search);

/* Takes a whole order in hand. */
void pt_search_load(struct pt_search *search, const int *order);

/*
 * Puts `hosts` at `position` and after, in place of as many with as many units between them. If
 * `priced`, the cost follows, in time proportional to what moved.
 */
void pt_search_put(struct pt_search *search, int position, const int *hosts, int count,
                   bool priced);

/* Of the order in hand; less is better. At equal cost, Slurm's first host should come first. */
int64_t pt_search_score(const struct pt_search *search);

/* Keeps the order in hand if it is better than the best. */
void pt_search_keep(struct pt_search *search);

/* Loads and keeps. */
void pt_search_offer(struct pt_search *search, const int *order);

/* The ways to search. Each stops soon after search->work reaches `limit`. */

/* Offers orders built by fitting groups to switches. */
int pt_search_construct(struct pt_search *search, int64_t limit, struct pt_error *error);

/* Improves the best order by small changes. */
void pt_search_anneal(struct pt_search *search, int64_t limit);

/* Tries every distinct order and returns true; or false at once, if that would pass the limit. */
bool pt_search_exhaust(struct pt_search *search, int64_t limit);

#endif
