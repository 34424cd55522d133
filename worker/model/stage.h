/* This rank's pipeline stage: its units in order, and the memory that they run in. */
#ifndef PENTAD_WORKER_MODEL_STAGE_H
#define PENTAD_WORKER_MODEL_STAGE_H

#include "worker/model/pass.h"

struct pt_stage {
    /* The caller sets these. */
    const struct pt_shard *shard;
    const struct pt_memory_plan *memory;
    struct pt_replica *replica;
    double balance_weight;

    struct pt_tensor arena;
    struct pt_dispatcher *dispatcher;
};

/* Close it even if this fails. */
int pt_stage_open(struct pt_stage *stage, struct pt_error *error);
void pt_stage_close(struct pt_stage *stage);

/* A buffer of which there is only one. */
struct pt_tensor pt_stage_buffer(const struct pt_stage *stage, enum pt_buffer buffer);

/* The residual stream, or its gradient, after the stage's first `layers` layers. */
struct pt_tensor pt_stage_residual(const struct pt_stage *stage, int layers, int micro_batch);
struct pt_tensor pt_stage_residual_gradient(const struct pt_stage *stage, int layers);

int pt_stage_forward(struct pt_stage *stage, int micro_batch, struct pt_error *error);
/* Micro-batches come in order. During the last, the gradients start to be reduced. */
void pt_stage_backward(struct pt_stage *stage, int micro_batch);

/*
 * What turns PT_TOTAL_BALANCE into the balance loss: the mean, over layers and sequences, of
 * experts * the sum over e of (the share of tokens that chose e) * (the mean probability of e).
 */
double pt_balance_factor(const struct pt_workload *job);

#endif
