/* This rank's pipeline stage: its units in order, and the memory that they run in. */
#ifndef PENTAD_WORKER_LAYERS_STAGE_H
#define PENTAD_WORKER_LAYERS_STAGE_H

#include "worker/layers/narrow.h"
#include "worker/layers/overlap.h"

struct pt_stage {
    /* The caller sets these. */
    const struct pt_shard *shard;
    const struct pt_memory_plan *memory;
    const struct pt_schedule *schedule;
    struct pt_replica *replica;
    double balance_weight;
    uint64_t seed;          /* of dropout */
    int64_t first_sample;   /* of the step, in the whole run */
    int64_t tokens;         /* of the step, on all ranks, without padding */
    int64_t trained_tokens; /* those whose target is not ignored */
    bool evaluating;        /* forward passes end with the loss, and no backward pass follows */
    const int *documents;   /* optional: pt_batcher.documents of the batch in PT_BATCH */

    struct pt_tensor arena;
    struct pt_narrow_linears narrow;
    struct pt_overlap *overlap;
    struct pt_dispatcher *dispatcher; /* NULL in a dense model */
    struct pt_event *in_transit;      /* for each boundary buffer, its latest transfer */
    /* For each unit's modules: how many of that type, earlier in its chunk, save activations. */
    int (*ordinals)[PT_UNIT_MODULES];
};

/* Close it even if this fails. */
int pt_stage_open(struct pt_stage *stage, struct pt_error *error);
void pt_stage_close(struct pt_stage *stage);

/* A buffer of which there is only one. */
struct pt_tensor pt_stage_buffer(const struct pt_stage *stage, enum pt_shared_buffer buffer);

/* Runs all of a step's micro-batches, forward and, unless it is evaluating, backward. */
int pt_stage_run(struct pt_stage *stage, struct pt_error *error);

/*
 * What turns PT_TOTAL_BALANCE into the balance loss: the mean, over layers and sequences, of
 * experts * the sum over e of (the share of tokens that chose e) * (the mean probability of e).
 * A sequence weighs as its tokens that are not padding.
 */
double pt_balance_factor(const struct pt_stage *stage);

#endif
