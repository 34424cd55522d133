#include "model/bytes_sent.h"

#include <string.h>

/* One action's bytes fit 64 bits, but a step's need not. */
static void add(int64_t *sum, int64_t bytes, int64_t repeats)
{
    if (__builtin_mul_overflow(bytes, repeats, &bytes) || __builtin_add_overflow(*sum, bytes, sum))
        *sum = INT64_MAX;
}

/* In one gather or scatter of a bucket. */
static int64_t others_parts(const struct pt_bucket *bucket, enum pt_dtype type)
{
    return bucket->extent.count / bucket->shards * (bucket->shards - 1) * pt_dtype_size(type);
}

/* In the all-reduce of a bucket's gradient, or of a shard of it, among its whole copies. */
static int64_t between_copies(const struct pt_bucket *bucket)
{
    int copies = bucket->replicas / bucket->shards;
    return 2 * bucket->state.count / copies * (copies - 1) * pt_dtype_size(PT_FP32);
}

/* What every micro-batch sends in this action. */
static void add_modules(const struct pt_shard *shard, const struct pt_parameters *parameters,
                        const struct pt_action *action, int64_t *sent)
{
    struct pt_unit_range visit = pt_action_units(shard, action, false);
    for (int i = visit.first; i != visit.last + visit.step; i += visit.step) {
        const struct pt_unit_spec *unit = &parameters->units[i].spec;
        struct pt_passes passes = pt_action_passes(shard, action, i);
        for (int j = 0; j < unit->module_count; j++) {
            int64_t own[PT_DIMENSION_COUNT] = {0};
            pt_modules[unit->modules[j]]->bytes_sent(shard, &shard->job.model.specs[unit->spec],
                                                     passes, own);
            for (int dimension = 0; dimension < PT_DIMENSION_COUNT; dimension++)
                add(&sent[dimension], own[dimension], shard->micro_batches);
        }
    }
}

/* ZeRO-3 gathers the weights for each use, and ZeRO-2 reduces the gradients after each. */
static void add_zero(const struct pt_shard *shard, const struct pt_parameters *parameters,
                     const struct pt_action *action, struct pt_gathered *gathered, int64_t *sent)
{
    struct pt_unit_range visit = pt_action_units(shard, action, false);
    for (int unit = visit.first; unit != visit.last + visit.step; unit += visit.step) {
        bool gathers;
        gathered->current = pt_gathered_claim(gathered, parameters, unit, &gathers);
        struct pt_span span = parameters->units[unit].buckets;
        for (int i = span.first; i < span.first + span.count; i++) {
            const struct pt_bucket *bucket = &parameters->buckets[i];
            if (pt_bucket_is_cut(bucket, bucket->weights))
                add(sent, others_parts(bucket, shard->job.dtype), gathers);
            if (pt_bucket_is_cut(bucket, bucket->gradients))
                add(sent, others_parts(bucket, PT_FP32), action->kind != PT_FORWARD);
        }
    }
}

void pt_bytes_sent(const struct pt_shard *shard, const struct pt_parameters *parameters,
                   const struct pt_schedule *schedule, int64_t sent[PT_DIMENSION_COUNT])
{
    const struct pt_workload *job = &shard->job;
    struct pt_gathered gathered = {0};
    memset(sent, 0, PT_DIMENSION_COUNT * sizeof *sent);
    for (int i = 0; i < schedule->count; i++) {
        const struct pt_action *action = &schedule->actions[i];
        if (pt_action_is_send(action))
            add(&sent[PT_PP], job->model.hidden * pt_dtype_size(job->dtype),
                shard->own_tokens.count);
        if (!pt_action_is_transfer(action) && action->micro_batch == 0)
            add_modules(shard, parameters, action, sent);
        if (!pt_action_is_transfer(action) && job->zero >= 2)
            add_zero(shard, parameters, action, &gathered, &sent[PT_DP]);
    }
    /* Once a step: the gradients that are stored whole, and then the weights that are. */
    for (int i = 0; i < parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &parameters->buckets[i];
        if (bucket->update == PT_FROZEN)
            continue;
        add(&sent[PT_DP], between_copies(bucket), 1);
        bool all_reduced = !pt_bucket_is_cut(bucket, bucket->state);
        if (!pt_bucket_is_cut(bucket, bucket->gradients))
            add(&sent[PT_DP], others_parts(bucket, PT_FP32), 1 + all_reduced);
        if (!pt_bucket_is_cut(bucket, bucket->weights) && !all_reduced)
            add(&sent[PT_DP], others_parts(bucket, job->dtype), 1);
    }
}
