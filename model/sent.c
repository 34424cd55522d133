#include "model/sent.h"

#include "common/arithmetic.h"

enum { EMBEDDING = 0, NO_UNIT = -1, FP32 = 4 };

struct tally {
    const struct pt_shard *shard;
    const struct pt_parameters *parameters;
    int64_t sent[PT_DIMENSION_COUNT];
    int64_t element;
    int64_t stream; /* bytes of a rank's own tokens */
    int64_t routed; /* to take a layer's tokens to their experts and back */
    /* Which units' weights ZeRO-3 has gathered. */
    int windows[PT_WINDOWS], current;
};

/* One action's bytes fit 64 bits, but a step's need not. */
static void add(struct tally *tally, enum pt_dimension dimension, int64_t bytes)
{
    if (__builtin_add_overflow(tally->sent[dimension], bytes, &tally->sent[dimension]))
        tally->sent[dimension] = INT64_MAX;
}

static int64_t all_reduce(int64_t bytes, int64_t ranks)
{
    return 2 * bytes * (ranks - 1) / ranks;
}

/* How many of the first `copies` that the expert group deals out go to this rank's experts. */
static int64_t dealt_here(const struct pt_shard *shard, int64_t copies)
{
    int experts = shard->job.model.experts;
    return copies / experts * shard->experts.count +
           pt_span_valid(shard->experts, (int)(copies % experts));
}

/* It sends its copies for other ranks' experts, and returns the other ranks' copies. */
static int64_t routed_rows(const struct pt_shard *shard)
{
    int64_t copies = (int64_t)shard->own_tokens.count * shard->job.model.top_k;
    int64_t staying =
        dealt_here(shard, (shard->at.ep + 1) * copies) - dealt_here(shard, shard->at.ep * copies);
    return copies + dealt_here(shard, shard->job.degrees.ep * copies) - 2 * staying;
}

/* Gathers and scatters of the residual stream. */
static void add_tensor(struct tally *tally, int64_t count)
{
    add(tally, PT_TP, count * tally->stream * (tally->shard->job.degrees.tp - 1));
}

static void add_layers(struct tally *tally, enum pt_action_kind kind, int64_t layers)
{
    const struct pt_shard *shard = tally->shard;
    const struct pt_workload *job = &shard->job;
    int64_t blocks = job->model.experts ? 1 : 2, cp = job->degrees.cp;
    int64_t kv = 2 * (int64_t)shard->tokens * shard->kv_heads.count * job->model.head_dim;
    int64_t counts = (int64_t)job->mbs * job->model.experts * FP32;
    bool backward = kind == PT_BACKWARD || kind == PT_BACKWARD_INPUT;
    bool replays = backward && job->recompute == PT_RECOMPUTE_FULL;

    if (kind == PT_FORWARD || replays) {
        /* A replay stops short of the MLP's last product. */
        add_tensor(tally, layers * (2 * blocks - (replays && blocks == 2)));
        add(tally, PT_CP, layers * (cp - 1) * kv * tally->element);
        add(tally, PT_EP,
            layers * (tally->routed + counts * (job->degrees.ep - 1) +
                      all_reduce(counts, job->degrees.tp * cp)));
    }
    if (backward && cp > 1)
        add(tally, PT_CP, layers * kv * ((cp - 1) * tally->element + cp * FP32));
    if (backward)
        add(tally, PT_EP, layers * tally->routed);
    /* Each half gathers the gradient, unless they run as one. One scatters, one gathers the input.
     */
    if (kind != PT_FORWARD)
        add_tensor(tally, layers * blocks * (kind == PT_BACKWARD ? 3 : 2));
}

/* One gather or scatter of a bucket. */
static int64_t others_parts(const struct pt_bucket *bucket, int64_t element)
{
    return bucket->extent.count / bucket->holders * (bucket->holders - 1) * element;
}

/* Of the unit's buckets whose gradients are cut; or with `weights`, whose weights are. */
static int64_t cut_bytes(const struct tally *tally, int unit, bool weights)
{
    struct pt_span span = tally->parameters->units[unit].buckets;
    int64_t bytes = 0;
    for (int i = span.first; i < span.first + span.count; i++) {
        const struct pt_bucket *bucket = &tally->parameters->buckets[i];
        if (pt_bucket_is_cut(bucket, weights ? bucket->weights : bucket->gradients))
            bytes += others_parts(bucket, weights ? tally->element : FP32);
    }
    return bytes;
}

/* Into the window that is not in use, unless one has the unit already. Returns which has it. */
static int gather(struct tally *tally, int unit)
{
    for (int i = 0; i < PT_WINDOWS; i++)
        if (tally->windows[i] == unit)
            return i;
    int64_t bytes = cut_bytes(tally, unit, true);
    if (!bytes)
        return tally->current;
    int other = (tally->current + 1) % PT_WINDOWS;
    add(tally, PT_DP, bytes);
    tally->windows[other] = unit;
    return other;
}

/* The head runs forward and back in one go, and the embedding has only weight gradients. */
static void add_computation(struct tally *tally, const struct pt_action *action)
{
    const struct pt_shard *shard = tally->shard;
    bool forward = action->kind == PT_FORWARD;
    bool embeds = shard->first_stage && action->chunk == 0 && action->kind != PT_BACKWARD_INPUT;
    bool ends = shard->last_stage && action->chunk == shard->pipeline.chunks - 1 && !forward;
    int layers = pt_chunk_layers(shard, action->chunk).count;
    add_layers(tally, action->kind, layers);
    add_tensor(tally, embeds);
    if (ends && action->kind != PT_BACKWARD_WEIGHTS) {
        add_tensor(tally, 2);
        add(tally, PT_TP, 2 * (int64_t)shard->tokens * FP32 * (shard->job.degrees.tp - 1));
    }
    if (shard->job.zero < 2)
        return;

    int first = EMBEDDING + 1;
    for (int chunk = 0; chunk < action->chunk; chunk++)
        first += pt_chunk_layers(shard, chunk).count;
    int lowest = first - embeds, count = embeds + layers + ends;
    for (int i = 0; i < count; i++) {
        int unit = forward ? lowest + i : lowest + count - 1 - i;
        tally->current = gather(tally, unit);
        add(tally, PT_DP, forward ? 0 : cut_bytes(tally, unit, false));
    }
}

/* What was not reduced in each micro-batch, and the new weights that are kept whole. */
static void add_update(struct tally *tally, const struct pt_bucket *bucket)
{
    if (!pt_bucket_is_cut(bucket, bucket->state)) {
        add(tally, PT_DP, all_reduce(bucket->extent.count * FP32, bucket->holders));
        return;
    }
    if (!pt_bucket_is_cut(bucket, bucket->gradients))
        add(tally, PT_DP, others_parts(bucket, FP32));
    if (!pt_bucket_is_cut(bucket, bucket->weights))
        add(tally, PT_DP, others_parts(bucket, tally->element));
}

void pt_bytes_sent(const struct pt_shard *shard, const struct pt_parameters *parameters,
                   const struct pt_schedule *schedule, int64_t sent[PT_DIMENSION_COUNT])
{
    const struct pt_model *model = &shard->job.model;
    int64_t element = pt_dtype_size(shard->job.dtype), row = model->hidden * element;
    struct tally tally = {
        .shard = shard,
        .parameters = parameters,
        .element = element,
        .stream = shard->own_tokens.count * row,
        .routed = model->experts ? routed_rows(shard) * row : 0,
    };
    for (int i = 0; i < PT_WINDOWS; i++)
        tally.windows[i] = NO_UNIT;

    for (int i = 0; i < schedule->count; i++) {
        const struct pt_action *action = &schedule->actions[i];
        if (!pt_action_is_transfer(action))
            add_computation(&tally, action);
        else if (pt_action_is_send(action))
            add(&tally, PT_PP, tally.stream);
    }
    for (int i = 0; i < parameters->bucket_count; i++)
        add_update(&tally, &parameters->buckets[i]);
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        sent[i] = tally.sent[i];
}
