/*
 * Which linear layers compute in the job's narrow type, and the memory that takes. They are those
 * of attention and dense MLPs. Embeddings, the head, routers and experts stay in the compute type.
 */
#ifndef PENTAD_MODEL_NARROW_H
#define PENTAD_MODEL_NARROW_H

#include "model/parameters.h"

/* The layers that the recipe lets be narrow. Most of the others are the model's last. */
struct pt_span pt_narrow_layers(const struct pt_workload *job);

bool pt_slot_is_narrow(const struct pt_shard *shard, const struct pt_unit *unit, int slot);

/* Of one operand of a weight's matmuls, for a micro-batch. */
int64_t pt_operand_bytes(const struct pt_shard *shard, struct pt_shape weight,
                         enum pt_matmul_operand operand);

/* In bytes. */
struct pt_narrow_plan {
    /*
     * All weights, both ways round, for the micro-batches of a step to share. It is 0 if there is
     * only one, or if ZeRO-3 leaves a rank no whole weights: they are then quantised as they are
     * used.
     */
    int64_t weights;
    /* Scratch: a matmul's two operands, and the transposed gradients of a layer's matmuls. */
    int64_t left, right, gradients;
};

struct pt_narrow_plan pt_narrow_plan_of(const struct pt_shard *shard,
                                        const struct pt_parameters *parameters);

#endif
