/* Which backend each rank of the job has. Ranks are of one kind if theirs has the same name. */
#ifndef PENTAD_WORKER_TRAIN_KINDS_H
#define PENTAD_WORKER_TRAIN_KINDS_H

#include "kernels/bridge/bridge.h"
#include "topology/layout/spec.h"

struct pt_options;

struct pt_kind {
    char version[32]; /* of the module */
    char name[64];
    enum pt_dtype type; /* that it computes in */
    int first, ranks;   /* the lowest of its ranks, and their number */
};

struct pt_kinds {
    int count;
    struct pt_kind of[PT_MAX_KINDS]; /* in the order of their first ranks */
    uint8_t *by_rank;                /* NULL if there is one kind */
};

/*
 * Every rank calls it, and needs no connection yet. Rank 0 alone refuses modules of different
 * versions, and kinds that were given different options. Free the result even if this fails.
 */
int pt_kinds_meet(struct pt_kinds *kinds, const char *name, const struct pt_backend *backend,
                  const struct pt_options *options, const struct pt_rendezvous *rendezvous,
                  struct pt_error *error);
void pt_kinds_free(struct pt_kinds *kinds);

static inline const struct pt_kind *pt_kind_of(const struct pt_kinds *kinds, int rank)
{
    return &kinds->of[kinds->by_rank ? kinds->by_rank[rank] : 0];
}

/* Refuses a layout whose kinds meet anywhere but across pp or dp, and names one that would work. */
int pt_kinds_check_layout(const struct pt_kinds *kinds, const struct pt_spec *spec,
                          struct pt_error *error);

#endif
