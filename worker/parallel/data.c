#include "worker/parallel/data.h"

#include <stdlib.h>

int pt_replica_open(struct pt_replica *replica, const struct pt_mesh *mesh,
                    const struct pt_shard *shard, const struct pt_parameters *parameters,
                    struct pt_error *error)
{
    const struct pt_engine *engine = mesh->world.engine;
    *replica = (struct pt_replica){
        .engine = engine,
        .mesh = mesh,
        .parameters = parameters,
        .sharded = shard->job.zero > 0,
        .in_transit = calloc(parameters->bucket_count, sizeof(struct pt_event)),
    };
    if (!replica->in_transit)
        return pt_out_of_memory(error);
    if (pt_engine_allocate(engine, shard->job.dtype, parameters->size, &replica->weights, error))
        return -1;
    return pt_engine_allocate(engine, PT_FP32, parameters->size, &replica->gradients, error);
}

void pt_replica_close(struct pt_replica *replica)
{
    pt_engine_release(replica->engine, replica->weights);
    pt_engine_release(replica->engine, replica->gradients);
    free(replica->in_transit);
}

static const struct pt_group *holders(const struct pt_replica *replica,
                                      const struct pt_bucket *bucket)
{
    return &replica->mesh->copies[bucket->copies];
}

struct pt_extent pt_replica_owned(const struct pt_replica *replica, const struct pt_bucket *bucket)
{
    return pt_bucket_part(bucket, holders(replica, bucket)->index);
}

struct pt_extent pt_replica_updated(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket)
{
    return replica->sharded ? pt_replica_owned(replica, bucket) : bucket->extent;
}

static void settle(struct pt_replica *replica, struct pt_span buckets)
{
    for (int i = buckets.first; i < buckets.first + buckets.count; i++) {
        pt_wait(replica->engine, replica->in_transit[i]);
        replica->in_transit[i] = (struct pt_event){0};
    }
}

static struct pt_tensor find(struct pt_tensor array, struct pt_parameter parameter)
{
    struct pt_shape shape = parameter.shape;
    if (shape.rows == 0)
        return (struct pt_tensor){0};
    struct pt_tensor flat = pt_cols(array, parameter.offset, shape.rows * shape.cols);
    /* Vectors are described as columns, and computed with as rows. */
    return parameter.vector ? pt_reshape(flat, 1, shape.rows)
                            : pt_reshape(flat, shape.rows, shape.cols);
}

void pt_replica_acquire(struct pt_replica *replica, int unit,
                        struct pt_linear linears[PT_SLOT_COUNT])
{
    const struct pt_unit *described = &replica->parameters->units[unit];
    settle(replica, described->buckets);
    for (int slot = 0; slot < PT_SLOT_COUNT; slot++)
        linears[slot] = (struct pt_linear){
            .weight = find(replica->weights, described->weights[slot]),
            .dweight = find(replica->gradients, described->weights[slot]),
            .bias = find(replica->weights, described->biases[slot]),
            .dbias = find(replica->gradients, described->biases[slot]),
        };
}

void pt_replica_clear_gradients(struct pt_replica *replica)
{
    replica->engine->ops->fill(replica->engine->device, replica->gradients, 0);
}

static void reduce(struct pt_replica *replica, int index)
{
    const struct pt_bucket *bucket = &replica->parameters->buckets[index];
    const struct pt_group *group = holders(replica, bucket);
    struct pt_tensor whole = pt_flat(replica->gradients, bucket->extent);
    struct pt_tensor part = pt_flat(replica->gradients, pt_replica_owned(replica, bucket));
    replica->in_transit[index] =
        replica->sharded ? pt_reduce_scatter(group, part, whole) : pt_all_reduce(group, whole);
}

/*
 * A tied embedding waits until the end. The first stage cannot join its reduction before the last
 * stage has sent its final gradient, so starting earlier there would deadlock.
 */
static bool reduced_last(const struct pt_replica *replica, int bucket)
{
    return replica->parameters->buckets[bucket].copies == PT_COPIES_TIED;
}

void pt_replica_gradients_ready(struct pt_replica *replica, int unit)
{
    struct pt_span buckets = replica->parameters->units[unit].buckets;
    for (int i = buckets.first; i < buckets.first + buckets.count; i++)
        if (!reduced_last(replica, i))
            reduce(replica, i);
}

void pt_replica_finish_gradients(struct pt_replica *replica)
{
    int count = replica->parameters->bucket_count;
    for (int i = 0; i < count; i++)
        if (reduced_last(replica, i))
            reduce(replica, i);
    settle(replica, (struct pt_span){0, count});
}

void pt_replica_publish(struct pt_replica *replica, int bucket)
{
    const struct pt_bucket *described = &replica->parameters->buckets[bucket];
    if (replica->sharded)
        replica->in_transit[bucket] =
            pt_all_gather(holders(replica, described), pt_flat(replica->weights, described->extent),
                          pt_flat(replica->weights, pt_replica_owned(replica, described)));
}
