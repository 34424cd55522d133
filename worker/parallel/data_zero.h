/*
 * Data parallelism: the weights and gradients, kept in step with the ranks that hold replicas.
 *
 *   zero=0  Each bucket's gradient is all-reduced, and every member updates all of it.
 *   zero=1  It is reduce-scattered, each member updates a shard, and the weights are gathered.
 *   zero=2  It is reduce-scattered after every micro-batch, so that only the shards need be stored.
 *   zero=3  The weights are gathered for every use too, one unit ahead.
 *
 * With shard=N, that happens among the nearest N members alone, and once a step those that hold the
 * same shard all-reduce its gradient. All of it runs on a stream of its own, while other units
 * compute.
 */
#ifndef PENTAD_WORKER_PARALLEL_DATA_ZERO_H
#define PENTAD_WORKER_PARALLEL_DATA_ZERO_H

#include "worker/parallel/mesh.h"

/* LoRA's, for a weight. Each of the matrices that are fused in it may have a part. */
struct pt_adapter {
    struct pt_tensor a, da; /* of all parts */
    int part_count;
    struct pt_adapter_part {
        struct pt_tensor b, db;
        int64_t first_inner, first_output; /* its rows of `a`, and of the weight */
    } parts[PT_MOST_FUSED];
};

/* A weight and a bias with their fp32 gradients. What the model lacks or has frozen has no data. */
struct pt_linear {
    struct pt_tensor weight, dweight, bias, dbias;
    /* While this is true, dweight was not zeroed: its first matmul writes it, and resets this. */
    bool *unwritten;
    const struct pt_adapter *adapter; /* optional */
    struct pt_narrow_linear *narrow;  /* if its matmuls are in a narrow type */
};

/* The weights, or the gradients. */
struct pt_replica_array {
    struct pt_tensor memory;     /* what is stored, and then the buffers */
    struct pt_event *in_transit; /* for each bucket, its latest collective */
    struct pt_tensor buffers[PT_ZERO_BUFFERS];
    struct pt_gathered use; /* of those; the gradients have only its `current` */
};

struct pt_replica {
    const struct pt_engine *engine;
    const struct pt_mesh *mesh;
    const struct pt_parameters *parameters;
    struct pt_replica_array weights, gradients;
    struct pt_replica_array balanced;          /* the weights of fp32 buckets: only its memory */
    struct pt_event reducing[PT_ZERO_BUFFERS]; /* each gradient buffer's latest reduction */
    bool (*unwritten)[PT_UNIT_SLOTS];          /* for each unit: see pt_linear */
    struct pt_adapter adapters[PT_UNIT_SLOTS]; /* of the unit that was last acquired */
    bool *summed; /* for each bucket whose gradient is cut: our part holds some of this step's */
};

/* Close it even if this fails. */
int pt_replica_open(struct pt_replica *replica, const struct pt_mesh *mesh,
                    const struct pt_shard *shard, const struct pt_parameters *parameters,
                    struct pt_error *error);
void pt_replica_close(struct pt_replica *replica);

/* The part of a bucket that this rank, and no other, answers for. */
struct pt_extent pt_replica_owned(const struct pt_replica *replica, const struct pt_bucket *bucket);
/* The shard that it holds where the bucket is cut. Without shard=N, that is the same. */
struct pt_extent pt_replica_shard(const struct pt_replica *replica, const struct pt_bucket *bucket);
/* The part that it updates: its shard, or with zero=0 all. */
struct pt_extent pt_replica_updated(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket);

/* `updated` has room for that part, and holds the one that we own. Fetches the rest from its
 * owners. */
void pt_replica_complete(const struct pt_replica *replica, const struct pt_bucket *bucket,
                         struct pt_tensor updated);

/* Finds `extent` of the flat array in an array that has the bucket, or our part, at `stored`. */
struct pt_tensor pt_replica_find(const struct pt_replica *replica, const struct pt_bucket *bucket,
                                 struct pt_tensor array, struct pt_extent stored,
                                 struct pt_extent extent);
/* The same, in the replica's own two arrays. */
struct pt_tensor pt_replica_weights(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket, struct pt_extent extent);
struct pt_tensor pt_replica_gradients(const struct pt_replica *replica,
                                      const struct pt_bucket *bucket, struct pt_extent extent);

/*
 * Waits until a unit's weights are whole and up to date, and finds them. They last until the next
 * call, which should be for the unit `next`, if that is not PT_NO_UNIT.
 */
void pt_replica_acquire(struct pt_replica *replica, int unit, int next,
                        struct pt_linear linears[PT_UNIT_SLOTS]);

/* Begins a step. */
void pt_replica_clear_gradients(struct pt_replica *replica);
/*
 * These two bracket a unit's backward pass, with its pt_replica_acquire(). `final` says that this
 * step will add no more to its gradients.
 */
void pt_replica_begin_gradients(struct pt_replica *replica, int unit);
void pt_replica_end_gradients(struct pt_replica *replica, int unit, bool final);
/* After the last unit: every rank then has the whole gradient of the parts that it updates. */
void pt_replica_finish_gradients(struct pt_replica *replica);

/* Spreads a bucket's weights, once this rank has updated its part. Every member calls it. */
void pt_replica_publish(struct pt_replica *replica, int bucket);
/* Likewise for a frozen bucket, once, when this rank has loaded its shard. */
void pt_replica_publish_frozen(struct pt_replica *replica, int bucket);

#endif
