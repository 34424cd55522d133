/*
 * Tensor parallelism with sequence parallelism (Korthikanti et al., 2022).
 *
 * In the residual stream each tensor rank has its own tokens. A column-parallel layer gathers all
 * tokens and computes this rank's share of the outputs. A row-parallel layer takes that share as
 * its input, and its partial sums are reduce-scattered back to the tokens' owners.
 * worker/layers/block.c puts the matmuls between these collectives.
 */
#ifndef PENTAD_WORKER_PARALLEL_TENSOR_H
#define PENTAD_WORKER_PARALLEL_TENSOR_H

#include "worker/parallel/group.h"

struct pt_tensor_parallel {
    const struct pt_group *group;
    /* With a row for every token. A group of one has none, and works on `own` itself. */
    struct pt_tensor tokens, gradients, partial_sums;
    bool prefetched; /* the next gradient is on its way */
    struct pt_event gathered;
};

/* Where the gathers of `own` arrive, and where to write the partial sums that make it. */
struct pt_tensor pt_all_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);
struct pt_tensor pt_all_gradients(const struct pt_tensor_parallel *tp, struct pt_tensor own);
struct pt_tensor pt_partial_sums(const struct pt_tensor_parallel *tp, struct pt_tensor own);

struct pt_event pt_start_gathering_tokens(const struct pt_tensor_parallel *tp,
                                          struct pt_tensor own);
struct pt_event pt_start_reducing_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);

/* Starts the gather that the next pt_gather_gradient() would. */
void pt_prefetch_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own);

/* These two wait, and return all tokens' rows. */
struct pt_tensor pt_gather_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own);
struct pt_tensor pt_gather_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own);

#endif
