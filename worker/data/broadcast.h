/* What rank 0 alone has asked the file system, for the other ranks. */
#ifndef PENTAD_WORKER_DATA_BROADCAST_H
#define PENTAD_WORKER_DATA_BROADCAST_H

#include <stdbool.h>

#include "kernels/collective.h"

/* `peers` is NULL for a rank that works alone. */
static inline bool pt_surveys(const struct pt_rendezvous *peers)
{
    return !peers || peers->rank == 0;
}

/* Any number of bytes, under `key`/`what`. The others wait for as long as rank 0 lives. */
int pt_broadcast(const struct pt_rendezvous *peers, const char *key, const char *what, void *data,
                 int64_t size, struct pt_error *error);

/* Refuses a node that lists another number of files under `name` than rank 0 does. */
int pt_agree_on_files(const struct pt_rendezvous *peers, const char *key, const char *name,
                      int64_t files, struct pt_error *error);

#endif
