/*
 * Which sample comes when: sources interleaved in exact proportions, and each one shuffled. Neither
 * needs a table, so any rank finds any sample at once.
 */
#ifndef PENTAD_WORKER_DATA_ORDER_H
#define PENTAD_WORKER_DATA_ORDER_H

#include <stdint.h>

struct pt_draw {
    int source;
    int64_t number; /* how many that source gave before */
};

/*
 * Source i has the weight bounds[i + 1] - bounds[i], and gives just that many of any
 * bounds[count] draws in a row. Of the first n, it gives its share to within half a draw for each
 * halving of `count`. Changing the results changes what a resumed run reads.
 */
struct pt_draw pt_mixture_draw(const int64_t *bounds, int count, int64_t number);

/*
 * Element `position` of the permutation of [0, count) that `key` selects. The order of every run's
 * data rests on this function: changing its results changes what a resumed run reads.
 */
int64_t pt_shuffle(int64_t position, int64_t count, uint64_t key);

#endif
