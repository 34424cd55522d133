/* Counts the tokens that reach a rank's experts, from what the host knows already. */
#ifndef PENTAD_WORKER_MONITOR_TALLY_H
#define PENTAD_WORKER_MONITOR_TALLY_H

#include "worker/layers/stage.h"
#include "worker/parallel/timings.h"

struct pt_tally {
    const struct pt_shard *shard;
    int64_t *rows;          /* [chunks, chunk_layers, this rank's experts]; NULL in a dense model */
    int64_t passes, rounds; /* of single layers */
};

int pt_tally_open(struct pt_tally *tally, const struct pt_shard *shard, struct pt_error *error);
void pt_tally_close(struct pt_tally *tally);

/* Straight after a forward pass. */
void pt_tally_add(struct pt_tally *tally, const struct pt_stage *stage,
                  const struct pt_action *action);

/* After each step. It starts the count again. */
struct pt_expert_load pt_tally_take(struct pt_tally *tally);

#endif
