#include "model/parameters.h"

#include <stdlib.h>

#include "common/arithmetic.h"

/* Of every parameter and part, in elements: a 128-byte line even in bf16. */
enum { ALIGNMENT = 64 };

/* A slot's contents: the canonical tensors stacked in it, and how the ranks divide them. */
struct recipe {
    enum pt_role roles[3];
    int role_count;
    bool by_columns; /* the inputs are divided, not the outputs */
    enum pt_copies copies;
};

static struct recipe embedding_recipe(const struct pt_shard *shard, enum pt_role role)
{
    bool across_stages = shard->job.model.tied && shard->job.degrees.pp > 1;
    return (struct recipe){{role}, 1, false, across_stages ? PT_COPIES_TIED : PT_COPIES_DATA};
}

static struct recipe recipe_of(const struct pt_shard *shard, enum pt_slot slot)
{
    const struct pt_model *model = &shard->job.model;
    bool kv_apart = shard->kv_copies > 1;
    enum pt_copies mlp = model->experts ? PT_COPIES_EXPERT : PT_COPIES_DATA;
    /* A last stage without the embedding holds a copy of it as its tied head. */
    bool head_is_copy = model->tied && !shard->first_stage;
    const struct recipe recipes[PT_SLOT_COUNT] = {
        [PT_SLOT_EMBEDDING] = embedding_recipe(shard, PT_ROLE_EMBEDDING),
        [PT_SLOT_POSITIONS] = {{PT_ROLE_POSITIONS}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_ATTENTION_NORM] = {{PT_ROLE_ATTENTION_NORM}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_QKV] = {{PT_ROLE_QUERY, PT_ROLE_KEY, PT_ROLE_VALUE},
                         kv_apart ? 1 : 3,
                         false,
                         PT_COPIES_DATA},
        [PT_SLOT_KV] = {{PT_ROLE_KEY, PT_ROLE_VALUE}, kv_apart ? 2 : 0, false, PT_COPIES_KV},
        [PT_SLOT_QUERY_NORM] = {{PT_ROLE_QUERY_NORM}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_KEY_NORM] = {{PT_ROLE_KEY_NORM}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_PROJECTION] = {{PT_ROLE_PROJECTION}, 1, true, PT_COPIES_DATA},
        [PT_SLOT_MLP_NORM] = {{PT_ROLE_MLP_NORM}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_ROUTER] = {{PT_ROLE_ROUTER}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_UP] = {{PT_ROLE_GATE, PT_ROLE_UP}, 2, false, mlp},
        [PT_SLOT_DOWN] = {{PT_ROLE_DOWN}, 1, true, mlp},
        [PT_SLOT_FINAL_NORM] = {{PT_ROLE_FINAL_NORM}, 1, false, PT_COPIES_STAGE},
        [PT_SLOT_HEAD] = embedding_recipe(shard, head_is_copy ? PT_ROLE_EMBEDDING : PT_ROLE_HEAD),
    };
    return recipes[slot];
}

/* Where two kinds of group have the same members, one serves for both. */
static enum pt_copies copies_of(const struct pt_shard *shard, const struct recipe *recipe,
                                bool bias)
{
    enum pt_copies copies = recipe->copies;
    if (copies == PT_COPIES_DATA && recipe->by_columns && bias)
        copies = PT_COPIES_STAGE;
    if (copies == PT_COPIES_EXPERT && shard->job.degrees.ep == 1)
        copies = PT_COPIES_STAGE;
    if (copies == PT_COPIES_STAGE && shard->job.degrees.tp == 1)
        copies = PT_COPIES_DATA;
    return copies;
}

static int holders_of(const struct pt_shard *shard, enum pt_copies copies)
{
    const struct pt_degrees *degrees = &shard->job.degrees;
    int data = degrees->cp * degrees->dp;
    const int holders[PT_COPIES_COUNT] = {
        [PT_COPIES_DATA] = data,
        [PT_COPIES_STAGE] = pt_stage_size(degrees),
        [PT_COPIES_KV] = data * shard->kv_copies,
        [PT_COPIES_EXPERT] = pt_stage_size(degrees) / degrees->ep,
        [PT_COPIES_TIED] = 2 * data,
    };
    return holders[copies];
}

int pt_copies_group(const struct pt_shard *shard, enum pt_copies copies,
                    const struct pt_degrees *at)
{
    const struct pt_degrees *degrees = &shard->job.degrees;
    const int groups[PT_COPIES_COUNT] = {
        [PT_COPIES_DATA] = at->pp * degrees->tp + at->tp,
        [PT_COPIES_STAGE] = at->pp,
        [PT_COPIES_KV] = at->pp * degrees->tp + at->tp / shard->kv_copies,
        [PT_COPIES_EXPERT] = at->pp * degrees->ep + at->ep,
        [PT_COPIES_TIED] = at->pp == 0 || at->pp == degrees->pp - 1 ? at->tp : -1,
    };
    return groups[copies];
}

bool pt_copies_shared(const struct pt_shard *shard, enum pt_copies copies,
                      const struct pt_degrees *a, const struct pt_degrees *b)
{
    return pt_copies_group(shard, copies, a) == pt_copies_group(shard, copies, b);
}

/* This rank's padded range of the divided dimension, which has `total` elements. */
static struct pt_span slice_of(const struct pt_shard *shard, enum pt_role role, int total)
{
    int head_dim = shard->job.model.head_dim;
    switch (role) {
    case PT_ROLE_EMBEDDING:
    case PT_ROLE_HEAD:
        return shard->vocabulary;
    case PT_ROLE_QUERY:
    case PT_ROLE_PROJECTION:
        return (struct pt_span){shard->heads.first * head_dim, shard->heads.count * head_dim};
    case PT_ROLE_KEY:
    case PT_ROLE_VALUE:
        return (struct pt_span){shard->kv_heads.first * head_dim, shard->kv_heads.count * head_dim};
    case PT_ROLE_GATE:
    case PT_ROLE_UP:
    case PT_ROLE_DOWN:
        return shard->ffn;
    case PT_ROLE_ROUTER:
        return (struct pt_span){0, (int)pt_round_up(total, PT_WIDTH_MULTIPLE)};
    default:
        return (struct pt_span){0, total};
    }
}

/* Stacks this rank's slice of `tensor` under what `parameter` holds so far. */
static void stack(struct pt_parameters *all, const struct pt_shard *shard, bool by_columns,
                  struct pt_canonical tensor, struct pt_parameter *parameter)
{
    struct pt_shape whole = pt_canonical_shape(&shard->job.model, tensor);
    if (whole.rows == 0)
        return;
    struct pt_span rows = {0, (int)whole.rows}, cols = {0, (int)whole.cols};
    if (!by_columns)
        rows = slice_of(shard, tensor.role, rows.count);
    else if (!tensor.bias)
        cols = slice_of(shard, tensor.role, cols.count);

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

static struct pt_parameter append(struct pt_parameters *all, const struct pt_shard *shard,
                                  const struct recipe *recipe, int layer, bool bias)
{
    struct pt_parameter parameter = {.offset = all->size,
                                     .vector = bias || pt_role_is_norm(recipe->roles[0])};
    struct pt_span experts = {0, 1};
    if (recipe->copies == PT_COPIES_EXPERT)
        experts = shard->experts;
    for (int expert = experts.first; expert < experts.first + experts.count; expert++)
        for (int i = 0; i < recipe->role_count; i++)
            stack(all, shard, recipe->by_columns,
                  (struct pt_canonical){recipe->roles[i], bias, layer, expert}, &parameter);
    all->size += pt_round_up(parameter.shape.rows * parameter.shape.cols, ALIGNMENT);
    return parameter;
}

/* A unit under construction. */
struct draft {
    struct pt_unit *unit;
    enum pt_slot first_slot, last_slot;
    int layer;
};

/* Appends the unit's parameters that belong to one group, and that decay or do not. */
static void append_matching(struct pt_parameters *all, const struct pt_shard *shard,
                            const struct draft *draft, enum pt_copies copies, bool decays)
{
    for (enum pt_slot slot = draft->first_slot; slot <= draft->last_slot; slot++) {
        struct recipe recipe = recipe_of(shard, slot);
        if (copies_of(shard, &recipe, false) == copies &&
            decays != pt_role_is_norm(recipe.roles[0]))
            draft->unit->weights[slot] = append(all, shard, &recipe, draft->layer, false);
        if (copies_of(shard, &recipe, true) == copies && !decays)
            draft->unit->biases[slot] = append(all, shard, &recipe, draft->layer, true);
    }
}

static struct pt_extent store(int64_t *array_size, const struct pt_bucket *bucket, bool cut)
{
    struct pt_extent stored = {*array_size, bucket->extent.count / (cut ? bucket->holders : 1)};
    *array_size += stored.count;
    return stored;
}

/* `window` counts what the unit's earlier buckets take of one. */
static void store_bucket(struct pt_parameters *all, struct pt_bucket *bucket, int zero,
                         int64_t *window)
{
    bucket->state = store(&all->state_size, bucket, zero >= 1);
    bucket->gradients = store(&all->gradient_size, bucket, zero >= 2);
    bucket->weights = store(&all->weight_size, bucket, zero >= 3);
    if (!pt_bucket_is_cut(bucket, bucket->gradients))
        return;
    bucket->window_offset = *window;
    *window += bucket->extent.count;
    all->gradient_window = pt_max(all->gradient_window, *window);
    all->weight_window = zero >= 3 ? all->gradient_window : 0;
}

static void append_unit(struct pt_parameters *all, const struct pt_shard *shard,
                        const struct draft *draft)
{
    /* A tied embedding gets its gradient from both ends of the model, so they stay whole. */
    bool whole = shard->job.model.tied && draft->first_slot != PT_SLOT_ATTENTION_NORM;
    int zero = whole ? (int)pt_min(shard->job.zero, 1) : shard->job.zero;
    int64_t window = 0;
    draft->unit->buckets.first = all->bucket_count;
    for (enum pt_copies copies = 0; copies < PT_COPIES_COUNT; copies++) {
        struct pt_bucket bucket = {
            .copies = copies,
            .holders = holders_of(shard, copies),
            .extent.first = all->size,
            .segments.first = all->segment_count,
        };
        append_matching(all, shard, draft, copies, true);
        bucket.decay_end = all->size;
        append_matching(all, shard, draft, copies, false);
        if (all->size == bucket.extent.first)
            continue;

        bucket.extent.count =
            pt_round_up(all->size - bucket.extent.first, (int64_t)bucket.holders * ALIGNMENT);
        bucket.segments.count = all->segment_count - bucket.segments.first;
        all->size = bucket.extent.first + bucket.extent.count;
        store_bucket(all, &bucket, zero, &window);
        all->buckets[all->bucket_count++] = bucket;
        draft->unit->buckets.count++;
    }
}

int pt_parameters_describe(struct pt_parameters *parameters, const struct pt_shard *shard,
                           struct pt_error *error)
{
    int layers = shard->layers;
    size_t units = (size_t)layers + 2;
    size_t most_segments = 2 * (PT_ROLE_COUNT + 3 * (size_t)shard->experts.count);
    *parameters = (struct pt_parameters){
        .units = calloc(units, sizeof(struct pt_unit)),
        .buckets = calloc(units * PT_COPIES_COUNT, sizeof(struct pt_bucket)),
        .segments = calloc(units * most_segments, sizeof(struct pt_segment)),
        .unit_count = layers + 2,
    };
    struct pt_unit *unit = parameters->units;
    if (!unit || !parameters->buckets || !parameters->segments)
        return pt_out_of_memory(error);

    if (shard->first_stage)
        append_unit(parameters, shard,
                    &(struct draft){unit, PT_SLOT_EMBEDDING, PT_SLOT_POSITIONS, 0});
    unit++;
    for (int chunk = 0; chunk < shard->pipeline.chunks; chunk++) {
        struct pt_span span = pt_chunk_layers(shard, chunk);
        for (int layer = span.first; layer < span.first + span.count; layer++)
            append_unit(parameters, shard,
                        &(struct draft){unit++, PT_SLOT_ATTENTION_NORM, PT_SLOT_DOWN, layer});
    }
    if (shard->last_stage)
        append_unit(parameters, shard, &(struct draft){unit, PT_SLOT_FINAL_NORM, PT_SLOT_HEAD, 0});
    return 0;
}

void pt_parameters_free(struct pt_parameters *parameters)
{
    free(parameters->units);
    free(parameters->buckets);
    free(parameters->segments);
}

struct pt_extent pt_bucket_part(const struct pt_bucket *bucket, int holder)
{
    int64_t count = bucket->extent.count / bucket->holders;
    return (struct pt_extent){bucket->extent.first + holder * count, count};
}

int pt_segment_clip(const struct pt_segment *segment, struct pt_extent window,
                    struct pt_segment pieces[3])
{
    int64_t stride = segment->stride;
    int64_t at = pt_max(window.first - segment->offset, 0);
    int64_t end = pt_min(window.first + window.count - segment->offset, segment->rows * stride);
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
