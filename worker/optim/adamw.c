#include "worker/optim/adamw.h"

#include <math.h>

#include "common/arithmetic.h"
#include "worker/optim/staging.h"

int pt_optimizer_open(struct pt_optimizer *optimizer, struct pt_replica *replica,
                      const struct pt_adamw_settings *settings, bool compact, uint64_t seed,
                      struct pt_error *error)
{
    const struct pt_engine *engine = replica->engine;
    int64_t size = replica->parameters->state_size;
    *optimizer = (struct pt_optimizer){
        .replica = replica, .settings = *settings, .compact = compact, .seed = seed};
    for (enum pt_state which = PT_STATE_EXP_AVG; which < PT_STATE_COUNT; which++) {
        struct pt_tensor *moment = &optimizer->arrays[which];
        if (pt_engine_allocate(engine, compact ? PT_BF16 : PT_FP32, size, moment, error))
            return -1;
        /* Not every backend can fill bf16, and zero has the same bits in both. */
        int64_t words = pt_tensor_bytes(*moment) / pt_dtype_size(PT_FP32);
        engine->ops->fill(engine->device, pt_tensor_at(moment->data, PT_FP32, 1, words), 0);
    }
    if (replica->weights.memory.type == PT_FP32)
        return 0;
    return pt_engine_allocate(engine, compact ? PT_INT16 : PT_FP32, size,
                              &optimizer->arrays[PT_STATE_MASTER], error);
}

void pt_optimizer_close(struct pt_optimizer *optimizer)
{
    for (enum pt_state which = 0; optimizer->replica && which < PT_STATE_COUNT; which++)
        pt_engine_release(optimizer->replica->engine, optimizer->arrays[which]);
}

/* An array as it is kept. Weights that are fp32 are their own master. */
static struct pt_tensor stored(const struct pt_optimizer *optimizer, enum pt_state which,
                               const struct pt_bucket *bucket, struct pt_extent extent)
{
    struct pt_tensor array = optimizer->arrays[which];
    if (which == PT_STATE_MASTER && (!array.data || bucket->update != PT_TRAINED))
        return pt_replica_weights(optimizer->replica, bucket, extent);
    return pt_replica_find(optimizer->replica, bucket, array, bucket->state, extent);
}

/* Where an array is in fp32, and unless that is how it is kept, what is packed from there. */
static struct pt_pack_state find(const struct pt_optimizer *optimizer, enum pt_state which,
                                 const struct pt_bucket *bucket, struct pt_extent extent)
{
    struct pt_tensor kept = stored(optimizer, which, bucket, extent);
    if (kept.type == PT_FP32)
        return (struct pt_pack_state){.wide = kept};
    struct pt_tensor wide = pt_replica_gradients(optimizer->replica, bucket, extent);
    if (which != PT_STATE_MASTER)
        return (struct pt_pack_state){.wide = wide, .high = kept};
    return (struct pt_pack_state){
        .wide = wide, .high = pt_replica_weights(optimizer->replica, bucket, extent), .low = kept};
}

struct pt_tensor pt_optimizer_state(const struct pt_optimizer *optimizer, enum pt_state which,
                                    const struct pt_bucket *bucket, struct pt_extent extent)
{
    const struct pt_replica *replica = optimizer->replica;
    struct pt_pack_state state = find(optimizer, which, bucket, extent);
    state.unpack = true;
    /* A gather in place may still be writing the weights, unless disconnecting has finished it. */
    if (state.low.data && replica->engine->connected)
        pt_wait(replica->engine,
                replica->weights.in_transit[bucket - replica->parameters->buckets]);
    if (state.high.data)
        replica->engine->ops->pack_state(replica->engine->device, &state);
    return state.wide;
}

/* After the fp32 array has been written: sets all that follows from it. */
static void adopt(const struct pt_optimizer *optimizer, enum pt_state which,
                  const struct pt_bucket *bucket, struct pt_extent extent)
{
    const struct pt_engine *engine = optimizer->replica->engine;
    struct pt_pack_state state = find(optimizer, which, bucket, extent);
    struct pt_tensor weights = pt_replica_weights(optimizer->replica, bucket, extent);
    if (state.high.data)
        engine->ops->pack_state(engine->device, &state);
    else if (which == PT_STATE_MASTER && weights.data != state.wide.data)
        engine->ops->copy(engine->device, weights, state.wide);
}

static int load(struct pt_optimizer *optimizer, enum pt_state which, bool only_owned,
                struct pt_weight_source source, struct pt_error *error)
{
    const struct pt_replica *replica = optimizer->replica;
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (bucket->update == PT_FROZEN)
            continue;
        struct pt_extent extent =
            only_owned ? pt_replica_owned(replica, bucket) : pt_replica_updated(replica, bucket);
        struct pt_staging staging = {
            .engine = replica->engine,
            .parameters = replica->parameters,
            .bucket = bucket,
            .extent = extent,
            .tensor = find(optimizer, which, bucket, extent).wide,
            .visit = source.read,
            .context = source.context,
        };
        if (pt_staging_upload(&staging, error))
            return -1;
        adopt(optimizer, which, bucket, extent);
    }
    return 0;
}

int pt_optimizer_load_weights(struct pt_optimizer *optimizer, struct pt_weight_source source,
                              struct pt_error *error)
{
    return load(optimizer, PT_STATE_MASTER, false, source, error);
}

int pt_optimizer_restore(struct pt_optimizer *optimizer, enum pt_state which,
                         struct pt_weight_source source, struct pt_error *error)
{
    return load(optimizer, which, true, source, error);
}

void pt_optimizer_complete(struct pt_optimizer *optimizer)
{
    const struct pt_replica *replica = optimizer->replica;
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        struct pt_extent owned = pt_replica_owned(replica, bucket);
        struct pt_extent updated = pt_replica_updated(replica, bucket);
        if (bucket->update == PT_FROZEN || owned.count == updated.count)
            continue;
        for (enum pt_state which = 0; which < PT_STATE_COUNT; which++) {
            pt_optimizer_state(optimizer, which, bucket, owned);
            pt_replica_complete(replica, bucket, find(optimizer, which, bucket, updated).wide);
            adopt(optimizer, which, bucket, updated);
        }
    }
}

int pt_load_frozen(const struct pt_replica *replica, struct pt_weight_source source,
                   struct pt_error *error)
{
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        struct pt_extent shard = pt_replica_shard(replica, bucket);
        struct pt_staging staging = {replica->engine,
                                     replica->parameters,
                                     bucket,
                                     shard,
                                     pt_replica_weights(replica, bucket, shard),
                                     source.read,
                                     source.context};
        if (bucket->update == PT_FROZEN && pt_staging_upload(&staging, error))
            return -1;
    }
    return 0;
}

void pt_optimizer_add_squares(const struct pt_optimizer *optimizer, struct pt_tensor total)
{
    const struct pt_replica *replica = optimizer->replica;
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        struct pt_extent owned = pt_replica_owned(replica, bucket);
        struct pt_sum sum = {
            .total = total, .x = pt_replica_gradients(replica, bucket, owned), .squares = true};
        if (bucket->update == PT_TRAINED)
            replica->engine->ops->sum(replica->engine->device, &sum);
    }
}

/* Of the elements from `first` up to `end`, those that this rank updates. */
static void update(const struct pt_optimizer *optimizer, const struct pt_bucket *bucket,
                   int64_t first, int64_t end, struct pt_adamw adamw)
{
    const struct pt_replica *replica = optimizer->replica;
    struct pt_extent own = pt_replica_updated(replica, bucket),
                     extent = {pt_max(first, own.first), 0};
    extent.count = pt_min(end, own.first + own.count) - extent.first;
    if (extent.count <= 0 || bucket->update != PT_TRAINED)
        return;
    struct pt_tensor master = stored(optimizer, PT_STATE_MASTER, bucket, extent);
    *(master.type == PT_FP32 ? &adamw.master : &adamw.remainder) = master;
    adamw.weights = pt_replica_weights(replica, bucket, extent);
    adamw.gradient = pt_replica_gradients(replica, bucket, extent);
    adamw.exp_avg = stored(optimizer, PT_STATE_EXP_AVG, bucket, extent);
    adamw.exp_avg_sq = stored(optimizer, PT_STATE_EXP_AVG_SQ, bucket, extent);
    adamw.weight_decay = first < bucket->decay_end ? (float)optimizer->settings.weight_decay : 0;
    adamw.indices.skipped = extent.first - first;
    replica->engine->ops->adamw(replica->engine->device, &adamw);
}

/* An element's rounding depends on its tensor and its index there, and so on no layout. */
static void update_by_tensor(const struct pt_optimizer *optimizer, const struct pt_bucket *bucket,
                             int64_t step, struct pt_adamw adamw)
{
    const struct pt_replica *replica = optimizer->replica;
    for (int i = 0; i < bucket->segments.count; i++) {
        const struct pt_segment *segment =
            &replica->parameters->segments[bucket->segments.first + i];
        int64_t pitch = segment->tensor.shape.cols;
        int64_t count =
            pt_round_up(segment->rows * segment->stride, replica->engine->backend->alignment);
        uint64_t seed = pt_mix64(optimizer->seed) + 2 * (uint64_t)step + segment->tensor.bias;
        adamw.key = pt_canonical_key(seed, segment->tensor);
        adamw.indices =
            (struct pt_indices){.first = segment->first_row * pitch + segment->first_col,
                                .stride = segment->stride,
                                .pitch = pitch};
        update(optimizer, bucket, segment->offset, segment->offset + count, adamw);
    }
}

void pt_optimizer_step(struct pt_optimizer *optimizer, int64_t step, double lr,
                       struct pt_tensor squares, struct pt_tensor loss)
{
    struct pt_replica *replica = optimizer->replica;
    const struct pt_adamw_settings *settings = &optimizer->settings;
    struct pt_adamw adamw = {
        .sum_squares = squares,
        .loss = loss,
        .clip = (float)settings->clip,
        .lr = (float)lr,
        .beta1 = (float)settings->beta1,
        .beta2 = (float)settings->beta2,
        .epsilon = (float)settings->epsilon,
        .correction1 = (float)(1 - pow(settings->beta1, (double)step)),
        .correction2 = (float)(1 - pow(settings->beta2, (double)step)),
    };
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        struct pt_extent all = bucket->extent;
        if (optimizer->compact) {
            update_by_tensor(optimizer, bucket, step, adamw);
        } else {
            update(optimizer, bucket, all.first, bucket->decay_end, adamw);
            update(optimizer, bucket, bucket->decay_end, all.first + all.count, adamw);
        }
        pt_replica_publish(replica, i);
    }
}
