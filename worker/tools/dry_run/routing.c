#include "worker/tools/dry_run/routing.h"

#include <stdlib.h>
#include <string.h>

void pt_balanced_route(struct pt_balanced_router *router, const struct pt_routing *routing)
{
    router->routing = *routing;
    router->gathered = NULL;
    router->wanted = (struct pt_routing_shape){
        .rows = routing->choices.rows,
        .k = routing->choices.cols,
        .sequences = routing->counts.rows,
        .experts = routing->counts.cols,
        .ranks = 1,
    };
}

void pt_balanced_gather(struct pt_balanced_router *router, struct pt_tensor whole,
                        struct pt_tensor part, int ranks, int index)
{
    if (part.data != router->routing.counts.data)
        return;
    router->gathered = whole.data;
    router->wanted.ranks = ranks;
    router->wanted.index = index;
}

/* Every layer and micro-batch gets the same routing, so it is made once. */
static int assign(struct pt_balanced_router *router)
{
    struct pt_routing_shape shape = router->wanted;
    if (memcmp(&shape, &router->cached, sizeof shape) == 0)
        return 0;
    int64_t routed = shape.rows * shape.k, per_rank = shape.sequences * shape.experts;
    pt_balanced_router_free(router);
    router->choices = calloc(routed, sizeof *router->choices);
    router->counts = calloc(shape.ranks * per_rank, sizeof *router->counts);
    if (!router->choices || !router->counts)
        return -1;
    for (int64_t i = 0; i < routed; i++)
        router->choices[i] = (int32_t)((shape.index * routed + i) % shape.experts);
    /* The host only sums over a rank's sequences, so the first one stands for them all. */
    for (int64_t rank = 0; rank < shape.ranks; rank++) {
        for (int64_t turn = 0; turn < shape.experts; turn++) {
            int64_t count = routed / shape.experts + (turn < routed % shape.experts);
            router->counts[rank * per_rank + (rank * routed + turn) % shape.experts] = (float)count;
        }
    }
    router->cached = shape;
    return 0;
}

int pt_balanced_download(struct pt_balanced_router *router, void *host, struct pt_tensor from)
{
    const struct pt_routing_shape *shape = &router->wanted;
    int64_t count = pt_tensor_count(from), per_rank = shape->sequences * shape->experts;
    const void *counts_at = router->gathered ? router->gathered : router->routing.counts.data;
    bool choices = from.data == router->routing.choices.data && count == shape->rows * shape->k;
    bool counts = from.data == counts_at && count == shape->ranks * per_rank;
    if (!choices && !counts) {
        memset(host, 0, pt_tensor_bytes(from));
        return 0;
    }
    if (assign(router))
        return -1;
    memcpy(host, choices ? (void *)router->choices : (void *)router->counts, pt_tensor_bytes(from));
    return 0;
}

void pt_balanced_router_free(struct pt_balanced_router *router)
{
    free(router->choices);
    free(router->counts);
    router->choices = NULL;
    router->counts = NULL;
    router->cached = (struct pt_routing_shape){0};
}
