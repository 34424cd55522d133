#include "model/memory.h"

#include <string.h>

#include "common/arithmetic.h"

enum { ALIGNMENT = 256 }; /* bytes */

static int64_t bytes_of(struct pt_buffer_spec spec)
{
    if (!spec.rows || !spec.cols)
        return 0;
    return pt_round_up(spec.rows * spec.cols * pt_dtype_size(spec.type), ALIGNMENT);
}

/* How many actions' worth of a buffer exist at once, or 0 if all layers and actions share one. */
static int copies_of(enum pt_lifetime lifetime, const struct pt_shard *shard,
                     const struct pt_schedule *schedule)
{
    enum pt_recompute recompute = shard->job.recompute;
    switch (lifetime) {
    case PT_SAVED:
        return recompute == PT_RECOMPUTE_FULL ? 0 : schedule->in_flight;
    case PT_CHEAP:
        return recompute > PT_RECOMPUTE_NONE ? 0 : schedule->in_flight;
    case PT_DEFERRED:
        return schedule->kept;
    case PT_SCRATCH:
    case PT_CONSTANT:
        break;
    }
    return 0;
}

/* With `copies`, each has a place for so many layers. */
static void place(struct pt_memory_plan *plan, struct pt_buffer_plan *buffer, int layers,
                  int copies)
{
    int64_t bytes = bytes_of(buffer->spec);
    buffer->offset = plan->activations;
    if (copies) {
        buffer->layer_step = bytes;
        buffer->copy_step = bytes * layers;
        bytes = buffer->copy_step * copies;
    }
    plan->activations += bytes;
}

static bool adapts_experts(const struct pt_model *model)
{
    for (int i = 0; i < PT_LINEARS; i++)
        if (model->lora.targets >> i & 1 && strstr(pt_linears[i], "experts."))
            return true;
    return false;
}

static void plan_shared(struct pt_memory_plan *plan, const struct pt_shard *shard,
                        const struct pt_schedule *schedule, struct pt_narrow_plan narrow)
{
    const struct pt_workload *job = &shard->job;
    int64_t own = shard->own_tokens.count, hidden = job->model.hidden, tokens = shard->tokens;
    int64_t all = job->degrees.tp > 1 ? tokens : 0;
    bool reads_batch = shard->first_stage || shard->last_stage || job->document_mask;
    int64_t batch = reads_batch ? (int64_t)shard->micro_batches * pt_batch_rows(job) : 0;
    int layers = shard->chunk_layers;
    int64_t capacity = adapts_experts(&job->model) ? shard->expert_capacity : 0;
    int64_t adapted = pt_max(tokens, capacity);
    int64_t inner = PT_MOST_FUSED * pt_round_up(job->model.lora.rank, PT_WIDTH_MULTIPLE);
    const struct {
        struct pt_buffer_spec spec;
        int layers, copies;
    } shared[PT_SHARED_BUFFERS] = {
        /* Activation checkpointing keeps these, and recomputes the rest from them. */
        [PT_OUTPUT] = {{PT_SAVED, job->dtype, own, hidden}, layers - 1, schedule->in_flight},
        [PT_D_OUTPUT] = {{PT_DEFERRED, job->dtype, own, hidden}, layers - 1, schedule->kept},
        [PT_MIDDLE] = {{PT_SAVED, job->dtype, own, hidden},
                       pt_saving_place(job, layers - 1) + 1,
                       copies_of(PT_SAVED, shard, schedule)},
        [PT_D_MIDDLE] = {{PT_DEFERRED, job->dtype, own, hidden}, layers, schedule->kept},
        [PT_BOUNDARY] = {{PT_SAVED, job->dtype, own, hidden}, 1, schedule->boundaries},
        [PT_BRANCH].spec = {PT_SCRATCH, job->dtype, own, hidden},
        [PT_ALL_TOKENS].spec = {PT_SCRATCH, job->dtype, all, hidden},
        [PT_ALL_GRADIENTS].spec = {PT_SCRATCH, job->dtype, all, hidden},
        [PT_CHUNKED_GRADIENTS].spec = {PT_SCRATCH, job->dtype, shard->tensor_chunks > 1 ? all : 0,
                                       hidden},
        [PT_PARTIAL_SUMS].spec = {PT_SCRATCH, job->dtype, all, hidden},
        [PT_LORA_INNER].spec = {PT_SCRATCH, job->dtype, adapted, inner},
        [PT_D_LORA_INNER].spec = {PT_SCRATCH, job->dtype, adapted, inner},
        [PT_NARROW_SCRATCH].spec = {PT_SCRATCH, PT_INT32, 1,
                                    (narrow.left + narrow.right + narrow.gradients) /
                                        pt_dtype_size(PT_INT32)},
        [PT_EXPERT_LOAD].spec = {PT_SCRATCH, PT_FP32, shard->layers, shard->experts.count},
        [PT_TOKEN_LOSSES].spec = {PT_SCRATCH, PT_FP32, 1, tokens},
        [PT_BATCH].spec = {PT_SCRATCH, PT_INT32, batch, tokens},
        [PT_TOTALS].spec = {PT_SCRATCH, PT_FP32, 1, PT_TOTAL_COUNT},
    };
    for (int i = 0; i < PT_SHARED_BUFFERS; i++) {
        plan->shared[i].spec = shared[i].spec;
        place(plan, &plan->shared[i], shared[i].layers, shared[i].copies);
    }
}

/* For each type of module, the most places that any of the stage's chunks needs. */
static void count_modules(const struct pt_shard *shard, int most[PT_MODULE_TYPES])
{
    most[PT_EMBEDDING] = shard->first_stage;
    most[PT_HEAD] = shard->last_stage;
    for (int chunk = 0; chunk < shard->pipeline.chunks; chunk++) {
        struct pt_span span = pt_chunk_layers(shard, chunk);
        int counts[PT_MODULE_TYPES] = {0};
        for (int layer = span.first; layer < span.first + span.count; layer++) {
            struct pt_unit_spec unit = pt_model_unit(&shard->job.model, layer);
            for (int i = 0; i < unit.module_count; i++) {
                enum pt_module_type type = unit.modules[i];
                most[type] = (int)pt_max(most[type], counts[type] + 1);
                counts[type] += layer - span.first >= shard->job.full_layers;
            }
        }
    }
}

static void make_room(struct pt_memory_plan *plan, const struct pt_shard *shard,
                      enum pt_module_type type, const struct pt_layer_spec *layer)
{
    struct pt_buffer_spec specs[PT_MODULE_BUFFERS] = {0};
    pt_modules[type]->buffers(shard, layer, specs);
    for (int i = 0; i < PT_MODULE_BUFFERS; i++)
        if (bytes_of(specs[i]) > bytes_of(plan->buffers[type][i].spec))
            plan->buffers[type][i].spec = specs[i];
}

static void plan_modules(struct pt_memory_plan *plan, const struct pt_shard *shard,
                         const struct pt_schedule *schedule)
{
    const struct pt_model *model = &shard->job.model;
    int most[PT_MODULE_TYPES] = {0};
    count_modules(shard, most);
    for (int i = 0; i < pt_model_distinct_units(model); i++) {
        struct pt_unit_spec unit = pt_model_distinct_unit(model, i);
        for (int j = 0; j < unit.module_count; j++)
            if (most[unit.modules[j]])
                make_room(plan, shard, unit.modules[j], &model->specs[unit.spec]);
    }
    for (int type = 0; type < PT_MODULE_TYPES; type++) {
        for (int i = 0; most[type] && i < PT_MODULE_BUFFERS; i++) {
            struct pt_buffer_plan *buffer = &plan->buffers[type][i];
            if (buffer->spec.lifetime != PT_CONSTANT) {
                place(plan, buffer, most[type], copies_of(buffer->spec.lifetime, shard, schedule));
                continue;
            }
            place(plan, buffer, model->variants + 1, 1);
            buffer->copy_step = 0;
        }
    }
}

void pt_memory_plan(struct pt_memory_plan *plan, const struct pt_shard *shard,
                    const struct pt_parameters *parameters, const struct pt_schedule *schedule)
{
    int64_t element = pt_dtype_size(shard->job.dtype), fp32 = pt_dtype_size(PT_FP32);
    *plan = (struct pt_memory_plan){
        .weights =
            (parameters->weight_size + PT_ZERO_BUFFERS * parameters->weight_buffer) * element +
            parameters->balanced_size * fp32,
        .gradients =
            (parameters->gradient_size + PT_ZERO_BUFFERS * parameters->gradient_buffer) * fp32,
        .optimizer = parameters->state_size * pt_state_bytes(shard->job.dtype, shard->job.compact),
    };
    struct pt_narrow_plan narrow = pt_narrow_plan_of(shard, parameters);
    plan->weights += narrow.weights;
    plan_shared(plan, shard, schedule, narrow);
    plan_modules(plan, shard, schedule);
    plan->total = plan->weights + plan->gradients + plan->optimizer + plan->activations;
}
