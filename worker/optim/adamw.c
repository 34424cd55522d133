#include "worker/optim/adamw.h"

#include <math.h>

#include "common/arithmetic.h"
#include "worker/optim/staging.h"

int pt_optimizer_open(struct pt_optimizer *optimizer, struct pt_replica *replica,
                      const struct pt_adamw_settings *settings, struct pt_error *error)
{
    const struct pt_engine *engine = replica->engine;
    int64_t size = replica->parameters->state_size;
    *optimizer = (struct pt_optimizer){.replica = replica, .settings = *settings};
    if (pt_engine_allocate(engine, PT_FP32, size, &optimizer->exp_avg, error) ||
        pt_engine_allocate(engine, PT_FP32, size, &optimizer->exp_avg_sq, error))
        return -1;
    engine->ops->fill(engine->device, optimizer->exp_avg, 0);
    engine->ops->fill(engine->device, optimizer->exp_avg_sq, 0);
    if (replica->weights.memory.type == PT_FP32)
        return 0;
    return pt_engine_allocate(engine, PT_FP32, size, &optimizer->master, error);
}

void pt_optimizer_close(struct pt_optimizer *optimizer)
{
    if (!optimizer->replica)
        return;
    pt_engine_release(optimizer->replica->engine, optimizer->exp_avg);
    pt_engine_release(optimizer->replica->engine, optimizer->exp_avg_sq);
    pt_engine_release(optimizer->replica->engine, optimizer->master);
}

/* Weights that are fp32 are their own master. */
static bool has_master(const struct pt_optimizer *optimizer, const struct pt_bucket *bucket)
{
    return optimizer->master.data && bucket->update == PT_TRAINED;
}

struct pt_tensor pt_optimizer_state(const struct pt_optimizer *optimizer, enum pt_state which,
                                    const struct pt_bucket *bucket, struct pt_extent extent)
{
    const struct pt_tensor arrays[PT_STATE_COUNT] = {optimizer->master, optimizer->exp_avg,
                                                     optimizer->exp_avg_sq};
    if (which == PT_STATE_MASTER && !has_master(optimizer, bucket))
        return pt_replica_weights(optimizer->replica, bucket, extent);
    return pt_replica_find(optimizer->replica, bucket, arrays[which], bucket->state, extent);
}

int pt_optimizer_load(struct pt_optimizer *optimizer, enum pt_state which,
                      struct pt_weight_source source, struct pt_error *error)
{
    struct pt_replica *replica = optimizer->replica;
    const struct pt_engine *engine = replica->engine;
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (bucket->update == PT_FROZEN)
            continue;
        struct pt_extent extent = pt_replica_updated(replica, bucket);
        struct pt_staging staging = {
            .engine = engine,
            .parameters = replica->parameters,
            .bucket = bucket,
            .extent = extent,
            .tensor = pt_optimizer_state(optimizer, which, bucket, extent),
            .visit = source.read,
            .context = source.context,
        };
        if (pt_staging_upload(&staging, error))
            return -1;
        if (which == PT_STATE_MASTER && has_master(optimizer, bucket))
            engine->ops->copy(engine->device, pt_replica_weights(replica, bucket, extent),
                              staging.tensor);
    }
    return 0;
}

int pt_load_frozen(const struct pt_replica *replica, struct pt_weight_source source,
                   struct pt_error *error)
{
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        struct pt_extent owned = pt_replica_owned(replica, bucket);
        struct pt_staging staging = {replica->engine,
                                     replica->parameters,
                                     bucket,
                                     owned,
                                     pt_replica_weights(replica, bucket, owned),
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

static void update(const struct pt_optimizer *optimizer, const struct pt_bucket *bucket,
                   struct pt_extent extent, struct pt_adamw *adamw)
{
    const struct pt_replica *replica = optimizer->replica;
    if (extent.count == 0 || bucket->update != PT_TRAINED)
        return;
    adamw->weights = pt_replica_weights(replica, bucket, extent);
    adamw->gradient = pt_replica_gradients(replica, bucket, extent);
    adamw->master = pt_optimizer_state(optimizer, PT_STATE_MASTER, bucket, extent);
    adamw->exp_avg = pt_optimizer_state(optimizer, PT_STATE_EXP_AVG, bucket, extent);
    adamw->exp_avg_sq = pt_optimizer_state(optimizer, PT_STATE_EXP_AVG_SQ, bucket, extent);
    replica->engine->ops->adamw(replica->engine->device, adamw);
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
        struct pt_extent all = pt_replica_updated(replica, bucket);
        int64_t decaying = pt_min(pt_max(bucket->decay_end - all.first, 0), all.count);
        adamw.weight_decay = (float)settings->weight_decay;
        update(optimizer, bucket, (struct pt_extent){all.first, decaying}, &adamw);
        adamw.weight_decay = 0;
        update(optimizer, bucket, (struct pt_extent){all.first + decaying, all.count - decaying},
               &adamw);
        pt_replica_publish(replica, i);
    }
}
