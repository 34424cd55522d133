/* A shuffle that needs no table, so that any rank finds any sample at once. */
#ifndef PENTAD_WORKER_DATA_SHUFFLE_H
#define PENTAD_WORKER_DATA_SHUFFLE_H

#include <stdint.h>

/*
 * Element `position` of the permutation of [0, count) that `key` selects. The order of every run's
 * data rests on this function: changing its results changes what a resumed run reads.
 */
int64_t pt_shuffle(int64_t position, int64_t count, uint64_t key);

#endif
