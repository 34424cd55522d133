/* What ranks settle through the store, with no collective: rank 0's values, and who has failed. */
#ifndef PENTAD_WORKER_PARALLEL_AGREEMENT_H
#define PENTAD_WORKER_PARALLEL_AGREEMENT_H

#include <stdio.h>

#include "worker/parallel/job.h"

/* `peers` is NULL for a rank that works alone. */
static inline bool pt_is_root(const struct pt_rendezvous *peers)
{
    return !peers || peers->rank == 0;
}

/* Any number of bytes, under a `key`/`what` that serves once. The others wait for rank 0. */
int pt_broadcast(const struct pt_rendezvous *peers, const char *key, const char *what, void *data,
                 int64_t size, struct pt_error *error);

/*
 * Lets all ranks learn of one's failure and live on, where pt_store_abort() would end them. It uses
 * the store's blocking calls, so one thread at a time may. Every rank makes every call.
 */
struct pt_agreement {
    const struct pt_job *job;
    int64_t round;
    int culprit; /* the rank whose error the last failed round gave */
};

int pt_agreement_open(struct pt_agreement *agreement, const struct pt_job *job,
                      struct pt_error *error);

/* A barrier. If any rank has `failed`, with its `error`, it fails on all with one such error. */
int pt_agree(struct pt_agreement *agreement, bool failed, struct pt_error *error);

struct pt_store_key {
    char text[64];
};

/* "PREFIX/NUMBER" */
static inline struct pt_store_key pt_numbered_key(const char *prefix, int number)
{
    struct pt_store_key key;
    snprintf(key.text, sizeof key.text, "%s/%d", prefix, number);
    return key;
}

#endif
