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

#include "worker/layers/pass.h"

/* The host's memory for dispatching. A dense model has none, and gets NULL. */
int pt_dispatcher_open(struct pt_dispatcher **dispatcher, const struct pt_shard *shard,
                       int in_flight, struct pt_error *error);
void pt_dispatcher_close(struct pt_dispatcher *dispatcher);

/* The value of pt_pass.traffic for one layer of a chunk and one pt_action.saved. */
int32_t *pt_dispatcher_traffic(struct pt_dispatcher *dispatcher, int layer, int saved);

/*
 * After routing: fills in PT_SLOTS and the pass's traffic. It waits for the device, since the
 * host must know the size of each message.
 */
int pt_expert_plan(const struct pt_pass *pass, struct pt_error *error);

int pt_expert_rounds(const struct pt_pass *pass);

/* How many rows each expert of this rank has in a round. They follow each other in its buffers. */
const int32_t *pt_expert_rows(const struct pt_pass *pass, int round);

/* Both move one round's rows, between a buffer of sorted copies and one of the experts'. */
void pt_expert_dispatch(const struct pt_pass *pass, int round, enum pt_buffer to_experts,
                        enum pt_buffer from_sorted);
void pt_expert_return(const struct pt_pass *pass, int round, enum pt_buffer to_sorted,
                      enum pt_buffer from_experts);

#endif
