/*
 * Tensor parallelism with sequence parallelism (Korthikanti et al., 2022).
 *
 * In the residual stream each tensor rank has its own tokens. A column-parallel layer gathers all
 * tokens and computes this rank's share of the outputs. A row-parallel layer takes that share as
 * its input, and its partial sums are reduce-scattered back to the tokens' owners.
 * worker/layers/block.c puts the matmuls between these collectives.
 *
 * A collective may be cut into chunks, each with an equal part of every rank's own tokens. All
 * tokens then lie chunk after chunk, and rank after rank within a chunk.
 */
#ifndef PENTAD_WORKER_PARALLEL_TENSOR_H
#define PENTAD_WORKER_PARALLEL_TENSOR_H

#include "model/shard.h"
#include "worker/parallel/group.h"

struct pt_tensor_parallel {
    const struct pt_group *group;
    /* With a row for every token. A group of one has none, and works on `own` itself. */
    struct pt_tensor tokens, partial_sums;
    struct pt_tensor gradients[2];                 /* gathered whole, and in chunks */
    bool prefetched;                               /* the next gradient is on its way */
    struct pt_event latest[PT_MOST_TENSOR_CHUNKS]; /* of each chunk, or the first of a whole */
};

/* Where the gathers of `own` arrive, and where to write the partial sums that make it. */
struct pt_tensor pt_all_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);
struct pt_tensor pt_all_gradients(const struct pt_tensor_parallel *tp, struct pt_tensor own,
                                  int chunks);
struct pt_tensor pt_partial_sums(const struct pt_tensor_parallel *tp, struct pt_tensor own);

struct pt_event pt_start_gathering_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own,
                                          int chunks);
struct pt_event pt_start_reducing_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);

/* Starts the gather that the next pt_start_gathering_gradient() would. Both set `latest`. */
void pt_prefetch_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own, int chunks);
void pt_start_gathering_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own, int chunks);

/* It waits, and returns all tokens' rows. */
struct pt_tensor pt_gather_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);

/* The rows of `ordered`, which is dense, that make one chunk, with each rank's as one long row. */
struct pt_tensor pt_chunk_in_order(const struct pt_tensor_parallel *tp, struct pt_tensor ordered,
                                   int chunks, int chunk);

#endif
