/*
 * The solver of split=auto and shares=auto. The planner gives it predicted speeds, and the worker
 * measured ones. It divides the work so that the last to finish does so soonest.
 */
#ifndef PENTAD_COMMON_LOAD_BALANCE_H
#define PENTAD_COMMON_LOAD_BALANCE_H

#include "common/error.h"
#include "common/partition.h"

/* A stage, or consecutive replicas that are alike. n items take it (n + overhead) * seconds. */
struct pt_load {
    double seconds, overhead;
    int most;         /* of a stage: the layers that fit, which it exceeds only when all are full */
    int replicas;     /* if it is not a stage */
    int items;        /* the result: layers, or the micro-batches of its least busy replica */
    int count, spare; /* the solver's: how many take items alike; those that end with one more */
};

/* Each stage gets at least a layer for each of its `vpp` chunks. */
int pt_balance_layers(struct pt_load *stages, int count, int layers, int vpp,
                      struct pt_partition *split, struct pt_error *error);

/* Each `block` of replicas holds whole expert groups, and so must share alike. */
int pt_balance_micro_batches(struct pt_load *loads, int count, int batch, int mbs, int block,
                             struct pt_partition *shares, struct pt_error *error);

#endif
