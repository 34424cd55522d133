#include "model/parameters.h"

#include <stdlib.h>

#include "common/arithmetic.h"

/* Of every parameter and part, in elements: a 128-byte line even in bf16. */
enum { ALIGNMENT = 64 };

/* In a unit: one for each group, one for a balancing bias, and one for each group's adapters. */
enum { BALANCING_BUCKET = PT_REPLICA_COUNT, MOST_BUCKETS = 2 * PT_REPLICA_COUNT + 1 };

/* This rank's padded range of the divided dimension, which has `total` elements. */
static struct pt_span slice_of(const struct pt_shard *shard, enum pt_split split, int total)
{
    const struct pt_attention_spec *attention = &shard->job.model.specs[0].attention;
    struct pt_span heads = split == PT_BY_HEADS ? shard->heads : shard->kv_heads;
    int each = total / (split == PT_BY_HEADS ? attention->heads : attention->kv_heads);
    switch (split) {
    case PT_UNSPLIT:
        break;
    case PT_UNSPLIT_PADDED:
        return pt_padded_part(total, 1, 0, PT_WIDTH_MULTIPLE);
    case PT_UNSPLIT_PAIRS:
        return pt_padded_part(total, 1, 0, 2 * PT_WIDTH_MULTIPLE);
    case PT_BY_HEADS:
    case PT_BY_KV_HEADS:
        return (struct pt_span){heads.first * each, heads.count * each};
    case PT_BY_WIDTH:
        return pt_padded_part(total, shard->job.degrees.tp, shard->at.tp, PT_WIDTH_MULTIPLE);
    case PT_BY_VOCABULARY:
        return shard->vocabulary;
    }
    return (struct pt_span){0, total};
}

/* Stacks this rank's slice of `tensor` under what `parameter` holds so far. */
static void stack(struct pt_parameters *all, const struct pt_shard *shard,
                  const struct pt_parameter_spec *spec, struct pt_canonical tensor,
                  struct pt_parameter *parameter)
{
    struct pt_shape whole = tensor.shape;
    if (whole.rows == 0)
        return;
    struct pt_span rows = {0, (int)whole.rows}, cols = {0, (int)whole.cols};
    if (tensor.factor == PT_LORA_A)
        rows = slice_of(shard, PT_UNSPLIT_PADDED, rows.count);
    else if (!spec->by_inputs)
        rows = slice_of(shard, spec->split, rows.count);
    if (tensor.factor == PT_LORA_B)
        cols = slice_of(shard, PT_UNSPLIT_PADDED, cols.count);
    else if (spec->by_inputs && !tensor.bias)
        cols = slice_of(shard, spec->split, cols.count);

    struct pt_segment segment = {
        .tensor = tensor,
        .first_row = rows.first,
        .rows = pt_span_valid(rows, (int)whole.rows),
        .first_col = cols.first,
        .cols = pt_span_valid(cols, (int)whole.cols),
        .offset = parameter->offset + parameter->shape.rows * cols.count,
        .stride = cols.count,
    };
    if (segment.rows && segment.cols)
        all->segments[all->segment_count++] = segment;
    parameter->shape = (struct pt_shape){parameter->shape.rows + rows.count, cols.count};
}

/* Appends `count` slots as one parameter. An expert may get no tokens, and so no matmul. */
static struct pt_parameter append(struct pt_parameters *all, const struct pt_shard *shard,
                                  const struct pt_parameter_spec *slots, int count, int layer,
                                  bool bias, enum pt_lora_factor factor)
{
    bool vector = bias || pt_is_vector(slots->kind);
    struct pt_parameter parameter = {
        .offset = all->size,
        .vector = vector,
        .written_whole =
            !vector && slots->kind != PT_TABLE && !slots->experts && !shard->job.model.lora.rank,
    };
    struct pt_span experts = slots->experts ? shard->experts : (struct pt_span){0, 1};
    for (int expert = experts.first; expert < experts.first + experts.count; expert++)
        for (int i = 0; i < count; i++)
            stack(all, shard, &slots[i],
                  factor ? pt_factor_of(&slots[i], factor, layer, expert)
                         : pt_canonical_of(&slots[i], bias, layer, expert),
                  &parameter);
    all->size += pt_round_up(parameter.shape.rows * parameter.shape.cols, ALIGNMENT);
    return parameter;
}

/* Appends the unit's parameters that belong in a bucket, and that decay or do not. */
static void append_matching(struct pt_parameters *all, const struct pt_shard *shard,
                            struct pt_unit *unit, const struct pt_parameter_spec *slots,
                            const struct pt_bucket *bucket, bool decays)
{
    enum pt_replica_group group = bucket->group;
    const struct pt_workload *job = &shard->job;
    for (int i = 0, count; i < PT_UNIT_SLOTS; i += count) {
        const struct pt_parameter_spec *slot = &slots[i];
        enum pt_replica_group own = pt_replica_group_of(job, slot, false);
        for (count = 1; i + count < PT_UNIT_SLOTS && slot[count].fused; count++)
            if (pt_replica_group_of(job, &slot[count], false) != own)
                break;
        /* A tied head is the embedding itself, or on another stage a replica of it. */
        if ((slot->update == PT_BALANCED) != bucket->fp32 || (slot->tied && shard->first_stage))
            continue;
        if (own == group && decays != pt_is_vector(slot->kind))
            unit->weights[i] =
                append(all, shard, slot, count, unit->spec.layer, false, PT_NO_FACTOR);
        if (pt_replica_group_of(job, slot, true) == group && !decays)
            unit->biases[i] = append(all, shard, slot, count, unit->spec.layer, true, PT_NO_FACTOR);
    }
}

/* Fills in where each slot's adapter belongs, once the weights have their places. */
static void plan_adapters(const struct pt_shard *shard, struct pt_unit *unit,
                          const struct pt_parameter_spec *slots)
{
    struct pt_adapter_plan next = {0};
    int64_t padded = pt_round_up(shard->job.model.lora.rank, PT_WIDTH_MULTIPLE);
    for (int i = 0; i < PT_UNIT_SLOTS; i++) {
        if (!slots[i].fused)
            next = (struct pt_adapter_plan){.a_slot = i, .weight_slot = i};
        /* A fused slot has a weight of its own if other ranks hold it than the slot before. */
        if (slots[i].fused && unit->weights[i].shape.rows) {
            next.weight_slot = i;
            next.first_output = 0;
            next.first_of_weight =
                slots[i].lora_joined ? next.inner.first : next.inner.first + next.inner.count;
        }
        if (slots[i].lora_rank && !slots[i].lora_joined)
            next.inner = (struct pt_extent){next.inner.first + next.inner.count,
                                            padded * (slots[i].experts ? shard->experts.count : 1)};
        unit->adapters[i] = next;
        if (slots[i].rows && !slots[i].by_inputs)
            next.first_output += slice_of(shard, slots[i].split, (int)slots[i].rows).count;
    }
}

/* One factor is divided as its weight is, and all tensor ranks hold the other. */
static void append_adapters(struct pt_parameters *all, const struct pt_shard *shard,
                            struct pt_unit *unit, const struct pt_parameter_spec *slots,
                            enum pt_replica_group group)
{
    for (int i = 0; i < PT_UNIT_SLOTS; i++) {
        const struct pt_parameter_spec *slot = &slots[i], whole = {.experts = slot->experts};
        int fused = 1;
        while (i + fused < PT_UNIT_SLOTS && slot[fused].fused)
            fused++;
        if (!slot->fused &&
            pt_replica_group_of(&shard->job, slot->by_inputs ? slot : &whole, false) == group)
            unit->adapters[i].a =
                append(all, shard, slot, fused, unit->spec.layer, false, PT_LORA_A);
        /* An expert's Bs are one matrix, as a grouped matmul needs. */
        if (!(slot->fused && slot->experts) &&
            pt_replica_group_of(&shard->job, slot->by_inputs ? &whole : slot, false) == group)
            unit->adapters[i].b = append(all, shard, slot, slot->experts ? fused : 1,
                                         unit->spec.layer, false, PT_LORA_B);
    }
}

static struct pt_extent store(int64_t *array_size, const struct pt_bucket *bucket, bool cut)
{
    struct pt_extent stored = {*array_size, bucket->extent.count / (cut ? bucket->shards : 1)};
    *array_size += stored.count;
    return stored;
}

/* `used` is what the unit's earlier buckets take of the ZeRO buffer, which is as large as `most`.
 */
static int64_t buffer(const struct pt_bucket *bucket, struct pt_extent stored, int64_t *used,
                      int64_t *most)
{
    int64_t offset = *used;
    *used += pt_bucket_is_cut(bucket, stored) ? bucket->extent.count : 0;
    *most = pt_max(*most, *used);
    return offset;
}

static void store_bucket(struct pt_parameters *all, struct pt_bucket *bucket, int zero,
                         int64_t buffered[2])
{
    zero = bucket->fp32 ? 0 : zero;
    if (bucket->update != PT_FROZEN) {
        bucket->state = store(&all->state_size, bucket, zero >= 1);
        bucket->gradients = store(&all->gradient_size, bucket, zero >= 2);
    }
    bucket->weights =
        store(bucket->fp32 ? &all->balanced_size : &all->weight_size, bucket, zero >= 3);
    bucket->weight_offset = buffer(bucket, bucket->weights, &buffered[0], &all->weight_buffer);
    bucket->gradient_offset =
        buffer(bucket, bucket->gradients, &buffered[1], &all->gradient_buffer);
}

/* Appends the parameters of the unit's bucket number `number`, of which there may be none. */
static struct pt_bucket fill_bucket(struct pt_parameters *all, const struct pt_shard *shard,
                                    struct pt_unit *unit, const struct pt_parameter_spec *slots,
                                    int number)
{
    struct pt_bucket bucket = {
        .fp32 = number == BALANCING_BUCKET,
        .group = number % (PT_REPLICA_COUNT + 1),
        .extent.first = all->size,
        .segments.first = all->segment_count,
    };
    if (bucket.fp32)
        bucket.group = pt_replica_group_of(&shard->job, &(struct pt_parameter_spec){0}, false);
    bucket.replicas = pt_replica_group_size(&shard->job, bucket.group);
    bucket.shards = pt_shard_count(bucket.replicas, shard->job.shard);
    if (number > BALANCING_BUCKET) {
        append_adapters(all, shard, unit, slots, bucket.group);
        bucket.decay_end = all->size;
        return bucket;
    }
    bucket.update = unit->adapters ? PT_FROZEN : bucket.fp32 ? PT_BALANCED : PT_TRAINED;
    append_matching(all, shard, unit, slots, &bucket, true);
    bucket.decay_end = all->size;
    append_matching(all, shard, unit, slots, &bucket, false);
    return bucket;
}

/* `position` is as for pt_model_unit(). */
static void append_unit(struct pt_parameters *all, const struct pt_shard *shard,
                        struct pt_unit *unit, int position)
{
    const struct pt_model *model = &shard->job.model;
    /* A tied embedding gets its gradient from both ends of the model, so they stay whole. */
    bool whole = model->tied && (position < 0 || position == model->layers);
    int zero = whole ? (int)pt_min(shard->job.zero, 1) : shard->job.zero;
    int64_t buffered[2] = {0};
    struct pt_parameter_spec slots[PT_UNIT_SLOTS];
    unit->spec = pt_model_unit(model, position);
    unit->buckets.first = all->bucket_count;
    pt_unit_declare(model, &unit->spec, slots);
    if (all->adapters)
        unit->adapters = all->adapters + (unit - all->units) * PT_UNIT_SLOTS;
    for (int i = 0; i < (unit->adapters ? MOST_BUCKETS : BALANCING_BUCKET + 1); i++) {
        if (i == BALANCING_BUCKET + 1)
            plan_adapters(shard, unit, slots);
        struct pt_bucket bucket = fill_bucket(all, shard, unit, slots, i);
        if (all->size == bucket.extent.first)
            continue;

        bucket.extent.count =
            pt_round_up(all->size - bucket.extent.first, (int64_t)bucket.replicas * ALIGNMENT);
        bucket.segments.count = all->segment_count - bucket.segments.first;
        all->size = bucket.extent.first + bucket.extent.count;
        store_bucket(all, &bucket, zero, buffered);
        all->buckets[all->bucket_count++] = bucket;
        unit->buckets.count++;
    }
}

/* No unit has more segments than this. */
static size_t most_segments(const struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    int64_t most = 1;
    for (int i = 0; i < pt_model_distinct_units(model); i++) {
        struct pt_unit_spec unit = pt_model_distinct_unit(model, i);
        struct pt_parameter_spec slots[PT_UNIT_SLOTS];
        int64_t count = 0;
        pt_unit_declare(model, &unit, slots);
        for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++)
            count += (int64_t)(1 + slot->bias + (slot->lora_rank ? 2 : 0)) *
                     (slot->experts ? shard->experts.count : 1);
        most = pt_max(most, count);
    }
    return most;
}

static void reserve_discarded(struct pt_parameters *all)
{
    int64_t widest = 0;
    for (const struct pt_unit *unit = all->units; unit < all->units + all->unit_count; unit++)
        for (int i = 0; i < PT_UNIT_SLOTS; i++)
            widest = pt_max(widest, unit->weights[i].vector ? unit->weights[i].shape.rows : 0);
    all->discarded = (struct pt_extent){all->gradient_size, 2 * pt_round_up(widest, ALIGNMENT)};
    all->gradient_size += all->discarded.count;
}

int pt_parameters_describe(struct pt_parameters *parameters, const struct pt_shard *shard,
                           struct pt_error *error)
{
    size_t units = (size_t)pt_head_unit(shard) + 1;
    *parameters = (struct pt_parameters){
        .units = calloc(units, sizeof(struct pt_unit)),
        .buckets = calloc(units * MOST_BUCKETS, sizeof(struct pt_bucket)),
        .segments = calloc(units * most_segments(shard), sizeof(struct pt_segment)),
        .unit_count = (int)units,
    };
    struct pt_unit *unit = parameters->units;
    bool lora = shard->job.model.lora.rank;
    if (lora)
        parameters->adapters = calloc(units * PT_UNIT_SLOTS, sizeof *parameters->adapters);
    if (!unit || !parameters->buckets || !parameters->segments || (lora && !parameters->adapters))
        return pt_out_of_memory(error);

    if (shard->first_stage)
        append_unit(parameters, shard, unit, -1);
    unit++;
    for (int chunk = 0; chunk < shard->pipeline.chunks; chunk++) {
        struct pt_span span = pt_chunk_layers(shard, chunk);
        for (int layer = span.first; layer < span.first + span.count; layer++)
            append_unit(parameters, shard, unit++, layer);
    }
    if (shard->last_stage)
        append_unit(parameters, shard, unit, shard->job.model.layers);
    if (lora)
        reserve_discarded(parameters);
    return 0;
}

void pt_parameters_free(struct pt_parameters *parameters)
{
    free(parameters->units);
    free(parameters->buckets);
    free(parameters->segments);
    free(parameters->adapters);
}

struct pt_extent pt_bucket_shard(const struct pt_bucket *bucket, int member)
{
    int64_t count = bucket->extent.count / bucket->shards;
    return (struct pt_extent){bucket->extent.first + member % bucket->shards * count, count};
}

struct pt_extent pt_bucket_part(const struct pt_bucket *bucket, int member)
{
    int64_t count = bucket->extent.count / bucket->replicas, copy = member / bucket->shards;
    return (struct pt_extent){pt_bucket_shard(bucket, member).first + copy * count, count};
}

int pt_gathered_claim(struct pt_gathered *gathered, const struct pt_parameters *parameters,
                      int unit, bool *gather)
{
    *gather = false;
    for (int i = 0; i < PT_ZERO_BUFFERS; i++)
        if (gathered->held[i] == unit + 1)
            return i;
    struct pt_span buckets = parameters->units[unit].buckets;
    for (int i = buckets.first; i < buckets.first + buckets.count; i++)
        *gather |= pt_bucket_is_cut(&parameters->buckets[i], parameters->buckets[i].weights);
    if (!*gather)
        return gathered->current;
    int other = (gathered->current + 1) % PT_ZERO_BUFFERS;
    gathered->held[other] = unit + 1;
    return other;
}

int pt_segment_clip(const struct pt_segment *segment, struct pt_extent extent,
                    struct pt_segment pieces[3])
{
    int64_t stride = segment->stride;
    int64_t at = pt_max(extent.first - segment->offset, 0);
    int64_t end = pt_min(extent.first + extent.count - segment->offset, segment->rows * stride);
    int count = 0;
    while (at < end) {
        int64_t col = at % stride;
        int64_t width = pt_min(stride - col, end - at);
        int64_t rows = width == stride ? (end - at) / stride : 1;
        if (col < segment->cols)
            pieces[count++] = (struct pt_segment){
                .tensor = segment->tensor,
                .first_row = segment->first_row + at / stride,
                .rows = rows,
                .first_col = segment->first_col + col,
                .cols = pt_min(width, segment->cols - col),
                .offset = segment->offset + at,
                .stride = stride,
            };
        at += rows * width;
    }
    return count;
}
