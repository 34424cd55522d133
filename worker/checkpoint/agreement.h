/* Lets all ranks learn of one's failure and live on, where pt_store_abort() would end them. */
#ifndef PENTAD_WORKER_CHECKPOINT_AGREEMENT_H
#define PENTAD_WORKER_CHECKPOINT_AGREEMENT_H

#include "worker/parallel/job.h"

/* It uses the store's blocking calls, so one thread at a time may. Every rank makes every call. */
struct pt_agreement {
    const struct pt_job *job;
    int64_t round;
    int culprit; /* the rank whose error the last failed round gave */
};

int pt_agreement_open(struct pt_agreement *agreement, const struct pt_job *job,
                      struct pt_error *error);

/* A barrier. If any rank has `failed`, with its `error`, it fails on all with one such error. */
int pt_agree(struct pt_agreement *agreement, bool failed, struct pt_error *error);

/* Gives all ranks rank 0's value. A key serves once. */
int pt_share(const struct pt_job *job, const char *key, void *value, size_t size,
             struct pt_error *error);

#endif
