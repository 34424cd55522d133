/*
 * Balanced routing, for a device that has computed none.
 *
 * An expert group's routed tokens go to the experts round-robin, each rank going on where the one
 * before it stopped. So no expert gets more than one token over any other.
 */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_ROUTING_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_ROUTING_H

#include "kernels/compute.h"

/* All zeros has seen no routing. */
struct pt_balanced_router {
    struct pt_routing routing; /* the latest */
    const void *gathered;      /* where its counts were gathered to, if they were */
    struct pt_routing_shape {
        int64_t rows, k, sequences, experts;
        int64_t ranks, index; /* of the group that gathered */
    } wanted, cached;
    int32_t *choices; /* [rows, k] */
    float *counts;    /* [ranks, sequences, experts] */
};

/* These two tell it of a route operation, and of any all-gather. */
void pt_balanced_route(struct pt_balanced_router *router, const struct pt_routing *routing);
void pt_balanced_gather(struct pt_balanced_router *router, struct pt_tensor whole,
                        struct pt_tensor part, int ranks, int index);

/* Answers for the latest choices and counts, and with zeros otherwise. -1 if memory ran out. */
int pt_balanced_download(struct pt_balanced_router *router, void *host, struct pt_tensor from);

void pt_balanced_router_free(struct pt_balanced_router *router);

#endif
