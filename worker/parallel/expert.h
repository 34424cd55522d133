/*
 * Expert parallelism: all-to-all dispatch, with no token dropped.
 *
 * A rank packs its tokens by the ranks of their experts, once for each such rank. The host learns
 * only how many each rank has for each, which it needs to post the messages.
 *
 * A rank takes its senders in a few chunks, of which the first is itself, so that it can compute on
 * one chunk while another travels. Senders that overflow its buffers wait for a further round, in
 * which one sender always fits. All ranks know all sizes, so they agree on the rounds.
 */
#ifndef PENTAD_WORKER_PARALLEL_EXPERT_H
#define PENTAD_WORKER_PARALLEL_EXPERT_H

#include "model/modules/mlp.h"
#include "worker/parallel/group.h"
#include "worker/parallel/tracker.h"

/* The host's memory for dispatching. A dense model has none, and gets NULL. */
struct pt_dispatcher;
int pt_dispatcher_open(struct pt_dispatcher **dispatcher, const struct pt_shard *shard,
                       const struct pt_group *group, int in_flight, struct pt_error *error);
void pt_dispatcher_close(struct pt_dispatcher *dispatcher);

/* Where one layer's forward pass sent one micro-batch's tokens. */
struct pt_routes {
    struct pt_dispatcher *dispatcher;
    struct pt_expert_peer *peers;
    int *rounds;
    struct pt_tensor load; /* the layer's row of PT_EXPERT_LOAD, if this pass is to be counted */
};

/* For one layer of a chunk, and one pt_action.saved. */
struct pt_routes pt_dispatcher_routes(struct pt_dispatcher *dispatcher, int layer, int saved);

/*
 * Fills in the routes. With ep > 1 the host waits for `gathered`, which brings every rank's
 * pt_sort.sizes to `sizes`; so the caller first queues work for the device.
 */
int pt_expert_plan(const struct pt_routes *routes, struct pt_event gathered, struct pt_tensor sizes,
                   struct pt_error *error);

/* What this rank's experts get in one round. */
struct pt_round {
    int number;
    int chunk_count;
    struct pt_arrivals {
        struct pt_span tokens; /* rows of the buffers that they arrive in */
        int copies;            /* of those, for this rank's experts */
    } chunks[PT_EXPERT_CHUNKS], all;
};

struct pt_round pt_expert_round(const struct pt_routes *routes, int number);

enum { PT_ALL_CHUNKS = -1 };

/*
 * Both start to move a row for each token of a chunk, between the senders' packed rows and the
 * experts' ranks. That is at most one message each way for a peer. Chunk 0 is only copied.
 */
struct pt_event pt_expert_dispatch(const struct pt_routes *routes, int round, int chunk,
                                   struct pt_tensor to_arrived, struct pt_tensor from_packed);
struct pt_event pt_expert_return(const struct pt_routes *routes, int round, int chunk,
                                 struct pt_tensor to_packed, struct pt_tensor from_arrived);

/* After a step's passes, with PT_EXPERT_LOAD. */
void pt_download_expert_load(struct pt_dispatcher *dispatcher, struct pt_tensor load);
/* Once the device has been synchronised; it starts the count again. It takes NULL. */
struct pt_expert_load pt_take_expert_load(struct pt_dispatcher *dispatcher);

#endif
