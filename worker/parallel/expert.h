/*
 * Expert parallelism: all-to-all dispatch, with no token dropped.
 *
 * A rank sorts the k copies of its tokens by expert. Each rank's experts then face a queue, by
 * expert and within that by sender, which they take in rounds of shard.expert_capacity rows.
 * Balanced routing needs one round. All ranks know all counts, so they agree on the rounds.
 *
 * A round is one message each way for a peer. What a sender has in it is one run of its sorted
 * copies, so only the experts' rank has to reorder rows.
 */
#ifndef PENTAD_WORKER_PARALLEL_EXPERT_H
#define PENTAD_WORKER_PARALLEL_EXPERT_H

#include "model/shard.h"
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
    int32_t *traffic; /* on the host */
    /* The caller sets these to the buffers of those names in model/modules/mlp.h. */
    struct pt_tensor counts, all_counts, choices, slots, transit, transit_slots;
};

/* For one layer of a chunk, and one pt_action.saved. */
struct pt_routes pt_dispatcher_routes(struct pt_dispatcher *dispatcher, int layer, int saved);

/*
 * After routing: fills in the slots and the traffic. It waits for the device, since the host must
 * know the size of each message.
 */
int pt_expert_plan(const struct pt_routes *routes, struct pt_error *error);

int pt_expert_rounds(const struct pt_routes *routes);

/* How many rows each expert of this rank has in a round. They follow each other in its buffers. */
const int32_t *pt_expert_rows(const struct pt_routes *routes, int round);

/* Both move one round's rows, between a buffer of sorted copies and one of the experts'. */
void pt_expert_dispatch(const struct pt_routes *routes, int round, struct pt_tensor to_experts,
                        struct pt_tensor from_sorted);
void pt_expert_return(const struct pt_routes *routes, int round, struct pt_tensor to_sorted,
                      struct pt_tensor from_experts);

/* Counts a forward pass of the stage's layer number `layer`, from what the host knows already. */
void pt_count_expert_load(const struct pt_routes *routes, int layer);
/* After each step; it starts the count again. It takes NULL. */
struct pt_expert_load pt_take_expert_load(struct pt_dispatcher *dispatcher);

#endif
