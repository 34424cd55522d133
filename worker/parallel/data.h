/*
 * Data parallelism: the weights and gradients, kept in step with the ranks that hold copies.
 *
 * With ZeRO-1 a bucket's gradient is reduce-scattered, its owners update their parts, and the new
 * weights are gathered. With zero=0 it is all-reduced, and every holder updates all of it. Both
 * run on their own stream, while the other layers compute.
 */
#ifndef PENTAD_WORKER_PARALLEL_DATA_H
#define PENTAD_WORKER_PARALLEL_DATA_H

#include "worker/parallel/mesh.h"

/* A weight and a bias with their fp32 gradients. What the model lacks has no data. */
struct pt_linear {
    struct pt_tensor weight, dweight, bias, dbias;
};

struct pt_replica {
    const struct pt_engine *engine;
    const struct pt_mesh *mesh;
    const struct pt_parameters *parameters;
    bool sharded; /* ZeRO-1 */
    struct pt_tensor weights, gradients;
    struct pt_event *in_transit; /* for each bucket, its latest collective */
};

/* Close it even if this fails. */
int pt_replica_open(struct pt_replica *replica, const struct pt_mesh *mesh,
                    const struct pt_shard *shard, const struct pt_parameters *parameters,
                    struct pt_error *error);
void pt_replica_close(struct pt_replica *replica);

/* The part of a bucket that this rank, and no other, answers for. */
struct pt_extent pt_replica_owned(const struct pt_replica *replica, const struct pt_bucket *bucket);
/* The part that it updates: the same, or with zero=0 all. */
struct pt_extent pt_replica_updated(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket);

static inline struct pt_tensor pt_flat(struct pt_tensor array, struct pt_extent extent)
{
    return pt_reshape(pt_cols(array, extent.first, extent.count), 1, extent.count);
}

/* Waits until a unit's weights are up to date, and finds them. */
void pt_replica_acquire(struct pt_replica *replica, int unit,
                        struct pt_linear linears[PT_SLOT_COUNT]);

void pt_replica_clear_gradients(struct pt_replica *replica);
/* Starts to reduce a unit's gradients, to which this step will add no more. */
void pt_replica_gradients_ready(struct pt_replica *replica, int unit);
/* After the last unit: every rank then has the whole gradient of the parts that it updates. */
void pt_replica_finish_gradients(struct pt_replica *replica);

/* Starts to spread a bucket's weights, once this rank has updated its part. */
void pt_replica_publish(struct pt_replica *replica, int bucket);

#endif
