#include "worker/parallel/data_zero.h"

#include <stdlib.h>

static struct pt_tensor flat(struct pt_tensor array, int64_t first, int64_t count)
{
    return pt_reshape(pt_cols(array, first, count), 1, count);
}

static int open_array(const struct pt_replica *replica, struct pt_replica_array *array,
                      enum pt_dtype type, int64_t stored, int64_t buffer, struct pt_error *error)
{
    array->in_transit = calloc(replica->parameters->bucket_count, sizeof *array->in_transit);
    if (!array->in_transit)
        return pt_out_of_memory(error);
    if (pt_engine_allocate(replica->engine, type, stored + PT_ZERO_BUFFERS * buffer, &array->memory,
                           error))
        return -1;
    for (int i = 0; i < PT_ZERO_BUFFERS; i++)
        array->buffers[i] = flat(array->memory, stored + i * buffer, buffer);
    return 0;
}

int pt_replica_open(struct pt_replica *replica, const struct pt_mesh *mesh,
                    const struct pt_shard *shard, const struct pt_parameters *parameters,
                    struct pt_error *error)
{
    *replica = (struct pt_replica){
        .engine = mesh->world.engine,
        .mesh = mesh,
        .parameters = parameters,
        .unwritten = calloc(parameters->unit_count, sizeof *replica->unwritten),
        .summed = calloc(parameters->bucket_count, sizeof *replica->summed),
    };
    if (!replica->unwritten || !replica->summed)
        return pt_out_of_memory(error);
    if (open_array(replica, &replica->weights, shard->job.dtype, parameters->weight_size,
                   parameters->weight_buffer, error) ||
        (parameters->balanced_size &&
         pt_engine_allocate(replica->engine, PT_FP32, parameters->balanced_size,
                            &replica->balanced.memory, error)))
        return -1;
    if (open_array(replica, &replica->gradients, PT_FP32, parameters->gradient_size,
                   parameters->gradient_buffer, error))
        return -1;
    if (parameters->discarded.count)
        replica->engine->ops->fill(replica->engine->device,
                                   flat(replica->gradients.memory, parameters->discarded.first,
                                        parameters->discarded.count),
                                   0);
    return 0;
}

void pt_replica_close(struct pt_replica *replica)
{
    pt_engine_release(replica->engine, replica->weights.memory);
    pt_engine_release(replica->engine, replica->gradients.memory);
    pt_engine_release(replica->engine, replica->balanced.memory);
    free(replica->weights.in_transit);
    free(replica->gradients.in_transit);
    free(replica->unwritten);
    free(replica->summed);
}

static const struct pt_group *group_of(const struct pt_replica *replica,
                                       const struct pt_bucket *bucket)
{
    return &replica->mesh->replicas[bucket->group];
}

/* NULL if the members of group_of() hold the only copy. */
static const struct pt_group *copies_of(const struct pt_replica *replica,
                                        const struct pt_bucket *bucket)
{
    return bucket->shards < bucket->replicas ? &replica->mesh->copies[bucket->group] : NULL;
}

struct pt_extent pt_replica_owned(const struct pt_replica *replica, const struct pt_bucket *bucket)
{
    const struct pt_group *copies = copies_of(replica, bucket);
    int before = copies ? copies->index * bucket->shards : 0;
    return pt_bucket_part(bucket, before + group_of(replica, bucket)->index);
}

struct pt_extent pt_replica_shard(const struct pt_replica *replica, const struct pt_bucket *bucket)
{
    return pt_bucket_shard(bucket, group_of(replica, bucket)->index);
}

/* What `stored` holds, as an extent of the flat array. */
static struct pt_extent held(const struct pt_replica *replica, const struct pt_bucket *bucket,
                             struct pt_extent stored)
{
    return pt_bucket_is_cut(bucket, stored) ? pt_replica_shard(replica, bucket) : bucket->extent;
}

struct pt_extent pt_replica_updated(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket)
{
    return held(replica, bucket, bucket->state);
}

void pt_replica_complete(const struct pt_replica *replica, const struct pt_bucket *bucket,
                         struct pt_tensor updated)
{
    int64_t first = pt_replica_updated(replica, bucket).first;
    struct pt_extent owned = pt_replica_owned(replica, bucket);
    struct pt_extent held_here = pt_replica_shard(replica, bucket);
    struct pt_tensor shard = flat(updated, held_here.first - first, held_here.count);
    if (copies_of(replica, bucket))
        pt_wait(replica->engine, pt_all_gather(copies_of(replica, bucket), shard,
                                               flat(updated, owned.first - first, owned.count)));
    if (shard.cols < updated.cols)
        pt_wait(replica->engine, pt_all_gather(group_of(replica, bucket), updated, shard));
}

struct pt_tensor pt_replica_find(const struct pt_replica *replica, const struct pt_bucket *bucket,
                                 struct pt_tensor array, struct pt_extent stored,
                                 struct pt_extent extent)
{
    return flat(array, stored.first + extent.first - held(replica, bucket, stored).first,
                extent.count);
}

static const struct pt_replica_array *weights_of(const struct pt_replica *replica,
                                                 const struct pt_bucket *bucket)
{
    return bucket->fp32 ? &replica->balanced : &replica->weights;
}

struct pt_tensor pt_replica_weights(const struct pt_replica *replica,
                                    const struct pt_bucket *bucket, struct pt_extent extent)
{
    return pt_replica_find(replica, bucket, weights_of(replica, bucket)->memory, bucket->weights,
                           extent);
}

struct pt_tensor pt_replica_gradients(const struct pt_replica *replica,
                                      const struct pt_bucket *bucket, struct pt_extent extent)
{
    return pt_replica_find(replica, bucket, replica->gradients.memory, bucket->gradients, extent);
}

/* All of a bucket while its unit runs: as it is stored, or else in the current buffer. */
static struct pt_tensor whole(const struct pt_replica_array *array, const struct pt_bucket *bucket,
                              struct pt_extent stored, int64_t buffer_offset)
{
    if (!pt_bucket_is_cut(bucket, stored))
        return flat(array->memory, stored.first, stored.count);
    return flat(array->buffers[array->use.current], buffer_offset, bucket->extent.count);
}

static struct pt_tensor whole_weights(const struct pt_replica *replica,
                                      const struct pt_bucket *bucket)
{
    return whole(weights_of(replica, bucket), bucket, bucket->weights, bucket->weight_offset);
}

static struct pt_tensor whole_gradients(const struct pt_replica *replica,
                                        const struct pt_bucket *bucket)
{
    return whole(&replica->gradients, bucket, bucket->gradients, bucket->gradient_offset);
}

static void settle(const struct pt_replica *replica, struct pt_event *event)
{
    pt_wait(replica->engine, *event);
    *event = (struct pt_event){0};
}

/* ZeRO-3's gather: starts to bring a unit's weights into a buffer, and says which that is. */
static int gather(struct pt_replica *replica, int unit)
{
    struct pt_replica_array *array = &replica->weights;
    bool wanted;
    int chosen = pt_gathered_claim(&array->use, replica->parameters, unit, &wanted);
    struct pt_span buckets = replica->parameters->units[unit].buckets;
    for (int i = buckets.first; wanted && i < buckets.first + buckets.count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (pt_bucket_is_cut(bucket, bucket->weights))
            array->in_transit[i] = pt_all_gather(
                group_of(replica, bucket),
                flat(array->buffers[chosen], bucket->weight_offset, bucket->extent.count),
                pt_replica_weights(replica, bucket, pt_replica_shard(replica, bucket)));
    }
    return chosen;
}

/* Leaves the two tensors alone unless the parameter is in this bucket. */
static void find(const struct pt_replica *replica, const struct pt_bucket *bucket,
                 struct pt_parameter parameter, struct pt_tensor *value, struct pt_tensor *gradient)
{
    int64_t first = parameter.offset - bucket->extent.first;
    if (parameter.shape.rows == 0 || first < 0 || first >= bucket->extent.count)
        return;
    /* Vectors are described as columns, and computed with as rows. */
    int64_t rows = parameter.vector ? 1 : parameter.shape.rows;
    int64_t cols = parameter.vector ? parameter.shape.rows : parameter.shape.cols;
    *value = pt_reshape(pt_cols(whole_weights(replica, bucket), first, 0), rows, cols);
    if (bucket->update != PT_FROZEN)
        *gradient = pt_reshape(pt_cols(whole_gradients(replica, bucket), first, 0), rows, cols);
}

static void find_in_unit(const struct pt_replica *replica, const struct pt_unit *unit,
                         struct pt_parameter parameter, struct pt_tensor *value,
                         struct pt_tensor *gradient)
{
    for (int i = unit->buckets.first; i < unit->buckets.first + unit->buckets.count; i++)
        find(replica, &replica->parameters->buckets[i], parameter, value, gradient);
}

/* Adds one slot's part to the adapter of the weight that it is fused into. */
static void find_adapter(struct pt_replica *replica, const struct pt_unit *unit, int slot,
                         struct pt_linear *linears)
{
    const struct pt_adapter_plan *plan = &unit->adapters[slot];
    struct pt_adapter *adapter = &replica->adapters[plan->weight_slot];
    struct pt_tensor a = {0}, da = {0};
    if (!linears[plan->weight_slot].adapter)
        adapter->part_count = 0;
    linears[plan->weight_slot].adapter = adapter;
    struct pt_adapter_part *part = &adapter->parts[adapter->part_count++];
    find_in_unit(replica, unit, unit->adapters[plan->a_slot].a, &a, &da);
    find_in_unit(replica, unit, plan->b, &part->b, &part->db);
    part->first_output = plan->first_output;
    part->first_inner = plan->inner.first - plan->first_of_weight;
    adapter->a = pt_rows(a, plan->first_of_weight, part->first_inner + plan->inner.count);
    adapter->da = pt_rows(da, plan->first_of_weight, adapter->a.rows);
}

/* Under LoRA. */
static void adapt(struct pt_replica *replica, const struct pt_unit *unit, struct pt_linear *linears)
{
    struct pt_extent discarded = replica->parameters->discarded;
    for (int slot = 0; slot < PT_UNIT_SLOTS; slot++) {
        struct pt_linear *linear = &linears[slot];
        if (unit->adapters[slot].b.shape.rows)
            find_adapter(replica, unit, slot, linears);
        if (unit->weights[slot].vector && linear->weight.data)
            linear->dweight = flat(replica->gradients.memory, discarded.first, linear->weight.cols);
        if (unit->weights[slot].vector && linear->bias.data)
            linear->dbias = flat(replica->gradients.memory, discarded.first + discarded.count / 2,
                                 linear->bias.cols);
    }
}

void pt_replica_acquire(struct pt_replica *replica, int unit, int next,
                        struct pt_linear linears[PT_UNIT_SLOTS])
{
    const struct pt_unit *described = &replica->parameters->units[unit];
    replica->weights.use.current = gather(replica, unit);
    for (int slot = 0; slot < PT_UNIT_SLOTS; slot++)
        linears[slot] = (struct pt_linear){.unwritten = &replica->unwritten[unit][slot]};
    for (int i = 0; i < described->buckets.count; i++) {
        int index = described->buckets.first + i;
        const struct pt_bucket *bucket = &replica->parameters->buckets[index];
        settle(replica, &replica->weights.in_transit[index]);
        for (int slot = 0; slot < PT_UNIT_SLOTS; slot++) {
            struct pt_linear *linear = &linears[slot];
            find(replica, bucket, described->weights[slot], &linear->weight, &linear->dweight);
            find(replica, bucket, described->biases[slot], &linear->bias, &linear->dbias);
        }
    }
    if (described->adapters)
        adapt(replica, described, linears);
    if (next != PT_NO_UNIT)
        gather(replica, next);
}

static void spread(struct pt_replica *replica, int index)
{
    const struct pt_bucket *bucket = &replica->parameters->buckets[index];
    if (!pt_bucket_is_cut(bucket, bucket->weights))
        replica->weights.in_transit[index] =
            pt_all_gather(group_of(replica, bucket), whole_weights(replica, bucket),
                          pt_replica_weights(replica, bucket, pt_replica_shard(replica, bucket)));
}

void pt_replica_publish(struct pt_replica *replica, int bucket)
{
    const struct pt_bucket *described = &replica->parameters->buckets[bucket];
    replica->weights.use = (struct pt_gathered){.current = replica->weights.use.current};
    if (pt_bucket_is_cut(described, described->state))
        spread(replica, bucket);
}

void pt_replica_publish_frozen(struct pt_replica *replica, int bucket)
{
    if (replica->parameters->buckets[bucket].update == PT_FROZEN)
        spread(replica, bucket);
}

/* Zeroes a bucket's gradient, but for the matrices that will be written whole. */
static void clear_bucket(struct pt_replica *replica, int unit, const struct pt_bucket *bucket)
{
    const struct pt_engine *engine = replica->engine;
    const struct pt_parameter *weights = replica->parameters->units[unit].weights;
    struct pt_tensor all = whole_gradients(replica, bucket);
    int64_t done = 0;
    for (int slot = 0; slot < PT_UNIT_SLOTS; slot++) {
        int64_t first = weights[slot].offset - bucket->extent.first;
        int64_t count = (int64_t)weights[slot].shape.rows * weights[slot].shape.cols;
        if (count == 0 || first < done || first >= all.cols || !weights[slot].written_whole)
            continue;
        if (first > done)
            engine->ops->fill(engine->device, flat(all, done, first - done), 0);
        done = first + count;
        replica->unwritten[unit][slot] = true;
    }
    if (done < all.cols)
        engine->ops->fill(engine->device, flat(all, done, all.cols - done), 0);
}

void pt_replica_clear_gradients(struct pt_replica *replica)
{
    for (int unit = 0; unit < replica->parameters->unit_count; unit++) {
        struct pt_span buckets = replica->parameters->units[unit].buckets;
        for (int i = buckets.first; i < buckets.first + buckets.count; i++) {
            const struct pt_bucket *bucket = &replica->parameters->buckets[i];
            replica->summed[i] = false;
            if (bucket->update != PT_FROZEN && !pt_bucket_is_cut(bucket, bucket->gradients))
                clear_bucket(replica, unit, bucket);
        }
    }
}

void pt_replica_begin_gradients(struct pt_replica *replica, int unit)
{
    struct pt_replica_array *array = &replica->gradients;
    struct pt_span buckets = replica->parameters->units[unit].buckets;
    int buffer = (array->use.current + 1) % PT_ZERO_BUFFERS;
    for (int i = buckets.first; i < buckets.first + buckets.count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (!pt_bucket_is_cut(bucket, bucket->gradients))
            continue;
        array->use.current = buffer;
        settle(replica, &replica->reducing[buffer]);
        settle(replica, &array->in_transit[i]);
        clear_bucket(replica, unit, bucket);
    }
}

/* Our part's sum so far joins the buffer, so that the reduction also accumulates. */
static void add_earlier(struct pt_replica *replica, int index)
{
    const struct pt_bucket *bucket = &replica->parameters->buckets[index];
    struct pt_extent shard = pt_replica_shard(replica, bucket);
    struct pt_tensor own =
        flat(whole_gradients(replica, bucket), shard.first - bucket->extent.first, shard.count);
    struct pt_add add = {.out = own, .a = own, .b = pt_replica_gradients(replica, bucket, shard)};
    if (replica->summed[index])
        replica->engine->ops->add(replica->engine->device, &add);
    replica->summed[index] = true;
}

static void reduce(struct pt_replica *replica, int index, bool final)
{
    struct pt_replica_array *array = &replica->gradients;
    const struct pt_bucket *bucket = &replica->parameters->buckets[index];
    const struct pt_group *group = group_of(replica, bucket);
    if (bucket->update == PT_FROZEN)
        return;
    struct pt_tensor all = whole_gradients(replica, bucket);
    struct pt_tensor part =
        pt_replica_gradients(replica, bucket, pt_replica_shard(replica, bucket));
    if (pt_bucket_is_cut(bucket, bucket->gradients))
        add_earlier(replica, index);
    array->in_transit[index] = pt_bucket_is_cut(bucket, bucket->state)
                                   ? pt_reduce_scatter(group, part, all)
                                   : pt_all_reduce(group, all);
    if (pt_bucket_is_cut(bucket, bucket->gradients))
        replica->reducing[array->use.current] = array->in_transit[index];
    if (final && copies_of(replica, bucket))
        array->in_transit[index] = pt_all_reduce(
            copies_of(replica, bucket),
            pt_replica_gradients(replica, bucket, pt_replica_updated(replica, bucket)));
}

/*
 * A tied embedding waits until the end. The first stage cannot join its reduction before the last
 * stage has sent its final gradient, so starting earlier there would deadlock.
 */
static bool reduced_last(const struct pt_bucket *bucket)
{
    return bucket->group == PT_REPLICA_TIED;
}

void pt_replica_end_gradients(struct pt_replica *replica, int unit, bool final)
{
    struct pt_span buckets = replica->parameters->units[unit].buckets;
    for (int i = buckets.first; i < buckets.first + buckets.count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (pt_bucket_is_cut(bucket, bucket->gradients) || (final && !reduced_last(bucket)))
            reduce(replica, i, final);
    }
}

void pt_replica_finish_gradients(struct pt_replica *replica)
{
    int count = replica->parameters->bucket_count;
    for (int i = 0; i < count; i++)
        if (reduced_last(&replica->parameters->buckets[i]))
            reduce(replica, i, true);
    for (int i = 0; i < count; i++)
        settle(replica, &replica->gradients.in_transit[i]);
}
