#include "worker/layers/stage.h"

#include <stdlib.h>

#include "worker/layers/positions.h"
#include "worker/layers/units.h"
#include "worker/parallel/expert.h"

enum { EMBEDDING_UNIT = 0 };

/* One action on its way through the units of its chunk. */
struct run {
    struct pt_stage *stage;
    const struct pt_action *action;
    struct pt_span layers; /* as units */
    int first, last, step; /* the units that it visits, in order */
    struct pt_carry carry;
};

static int head_unit(const struct pt_stage *stage)
{
    return stage->shard->layers + 1;
}

static struct pt_tensor at_offset(const struct pt_stage *stage, enum pt_buffer buffer,
                                  int64_t offset)
{
    const struct pt_buffer_plan *plan = &stage->memory->buffers[buffer];
    return pt_tensor_at((char *)stage->arena.data + offset, plan->type, plan->rows, plan->cols);
}

struct pt_tensor pt_stage_buffer(const struct pt_stage *stage, enum pt_buffer buffer)
{
    return at_offset(stage, buffer, stage->memory->buffers[buffer].offset);
}

struct pt_tensor pt_stage_boundary(const struct pt_stage *stage, int number)
{
    const struct pt_buffer_plan *plan = &stage->memory->buffers[PT_BOUNDARY];
    if (number < 0)
        return (struct pt_tensor){0};
    return at_offset(stage, PT_BOUNDARY, plan->offset + number * plan->copy_step);
}

int pt_stage_open(struct pt_stage *stage, struct pt_error *error)
{
    const struct pt_engine *engine = stage->replica->engine;
    int64_t words = stage->memory->activations / pt_dtype_size(PT_INT32);
    stage->in_transit = calloc(stage->schedule->boundaries, sizeof *stage->in_transit);
    if (!stage->in_transit)
        return pt_out_of_memory(error);
    if (pt_engine_allocate(engine, PT_INT32, words, &stage->arena, error) ||
        pt_dispatcher_open(&stage->dispatcher, stage->shard, stage->schedule->in_flight, error) ||
        pt_upload_rope_table(engine, stage->shard, pt_stage_buffer(stage, PT_ROPE_TABLE), error))
        return -1;
    return pt_upload_positions(engine, stage->shard, pt_stage_buffer(stage, PT_POSITIONS), error);
}

void pt_stage_close(struct pt_stage *stage)
{
    if (stage->replica)
        pt_engine_release(stage->replica->engine, stage->arena);
    pt_dispatcher_close(stage->dispatcher);
    free(stage->in_transit);
}

double pt_balance_factor(const struct pt_workload *job)
{
    return job->model.experts / ((double)job->seq * job->seq * job->batch * job->model.layers);
}

static struct run run_of(struct pt_stage *stage, const struct pt_action *action)
{
    const struct pt_shard *shard = stage->shard;
    struct pt_span layers = {EMBEDDING_UNIT + 1, 0};
    for (int chunk = 0; chunk <= action->chunk; chunk++)
        layers = (struct pt_span){layers.first + layers.count, pt_chunk_layers(shard, chunk).count};

    bool forward = action->kind == PT_FORWARD;
    bool embeds = shard->first_stage && action->chunk == 0 && action->kind != PT_BACKWARD_INPUT;
    bool ends = shard->last_stage && action->chunk == shard->pipeline.chunks - 1 &&
                (!forward || stage->evaluating);
    int lowest = layers.first - embeds, highest = layers.first + layers.count - 1 + ends;
    return (struct run){
        .stage = stage,
        .action = action,
        .layers = layers,
        .first = forward ? lowest : highest,
        .last = forward ? highest : lowest,
        .step = forward ? 1 : -1,
    };
}

static struct pt_tensor find(const struct run *run, enum pt_buffer buffer, int layer)
{
    return at_offset(run->stage, buffer,
                     pt_buffer_offset(run->stage->memory, buffer, run->action, layer));
}

/* The residual stream, or its gradient, after the chunk's first `layers` layers. */
static struct pt_tensor residual(const struct run *run, int layers, bool gradient)
{
    const int *boundaries = run->action->boundaries;
    if (layers == 0)
        return pt_stage_boundary(run->stage, boundaries[gradient ? PT_D_IN : PT_IN]);
    if (layers == run->layers.count)
        return pt_stage_boundary(run->stage, boundaries[gradient ? PT_D_OUT : PT_OUT]);
    return find(run, gradient ? PT_D_OUTPUT : PT_OUTPUT, layers - 1);
}

static void acquire_weights(struct pt_stage *stage, int unit, int next, struct pt_pass *pass)
{
    pt_replica_acquire(stage->replica, unit, next, pass->linear);
    if (unit == head_unit(stage) && !pass->linear[PT_SLOT_HEAD].weight.data) {
        struct pt_linear tied[PT_SLOT_COUNT];
        pt_replica_acquire(stage->replica, EMBEDDING_UNIT, PT_NO_UNIT, tied);
        pass->linear[PT_SLOT_HEAD] = tied[PT_SLOT_EMBEDDING];
    }
}

static void begin_pass(struct run *run, int unit, int next, struct pt_pass *pass)
{
    struct pt_stage *stage = run->stage;
    const struct pt_engine *engine = stage->replica->engine;
    bool has_input = unit != EMBEDDING_UNIT, has_output = unit != head_unit(stage);
    int before = unit - run->layers.first, layer = has_input && has_output ? before : 0;
    *pass = (struct pt_pass){
        .engine = engine,
        .ops = engine->ops,
        .device = engine->device,
        .shard = stage->shard,
        .mesh = stage->replica->mesh,
        .micro_batch = run->action->micro_batch,
        .documents = stage->documents ? stage->documents[run->action->micro_batch] : 0,
        .layer = pt_chunk_layers(stage->shard, run->action->chunk).first + layer,
        .carry = &run->carry,
        .follows_layer = layer > 0,
        .deferring = run->action->kind == PT_BACKWARD_INPUT,
        .dispatcher = stage->dispatcher,
        .balance_scale = (float)(stage->balance_weight * pt_balance_factor(&stage->shard->job)),
    };
    acquire_weights(stage, unit, next, pass);
    for (enum pt_buffer buffer = 0; buffer < PT_BUFFER_COUNT; buffer++)
        pass->buffer[buffer] = find(run, buffer, layer);
    if (has_input) {
        pass->input = residual(run, before, false);
        pass->dinput = residual(run, before, true);
    }
    if (has_output) {
        pass->output = residual(run, before + 1, false);
        pass->doutput = residual(run, before + 1, true);
    }
    if (stage->dispatcher)
        pass->traffic = pt_dispatcher_traffic(stage->dispatcher, layer, run->action->saved);
}

static int layer_forward(const struct pt_pass *pass, struct pt_error *error)
{
    pt_attention_forward(pass);
    if (pass->shard->job.model.experts)
        return pt_moe_forward(pass, error);
    pt_mlp_forward(pass);
    return 0;
}

static int forward(const struct run *run, int unit, const struct pt_pass *pass,
                   struct pt_error *error)
{
    if (unit == EMBEDDING_UNIT) {
        pt_embedding_forward(pass);
        return 0;
    }
    if (unit == head_unit(run->stage)) {
        pt_head_evaluate(pass);
        return 0;
    }
    if (layer_forward(pass, error))
        return -1;
    /* No norm follows, to do this on its way. */
    if (unit == run->layers.first + run->layers.count - 1)
        pass->ops->add(pass->device, &(struct pt_add){.out = pass->output,
                                                      .a = run->carry.residual,
                                                      .b = pass->buffer[PT_BRANCH]});
    return 0;
}

static int backward(const struct run *run, int unit, struct pt_pass *pass, struct pt_error *error)
{
    const struct pt_workload *job = &pass->shard->job;
    bool only_weights = run->action->kind == PT_BACKWARD_WEIGHTS;
    if (unit == head_unit(run->stage)) {
        if (!only_weights)
            pt_head_train(pass);
    } else if (unit == EMBEDDING_UNIT) {
        pt_embedding_backward_weights(pass);
    } else if (only_weights) {
        (job->model.experts ? pt_moe_backward_weights : pt_mlp_backward_weights)(pass);
        pt_attention_backward_weights(pass);
    } else {
        pass->replaying = job->recompute == PT_RECOMPUTE_FULL;
        if (pass->replaying && layer_forward(pass, error))
            return -1;
        (job->model.experts ? pt_moe_backward : pt_mlp_backward)(pass);
        pt_attention_backward(pass);
    }
    return 0;
}

static int run_unit(struct run *run, int unit, int next, struct pt_error *error)
{
    struct pt_replica *replica = run->stage->replica;
    struct pt_pass pass;
    if (run->action->kind == PT_FORWARD) {
        begin_pass(run, unit, next, &pass);
        return forward(run, unit, &pass, error);
    }
    pt_replica_begin_gradients(replica, unit);
    begin_pass(run, unit, next, &pass);
    if (backward(run, unit, &pass, error))
        return -1;
    pt_replica_end_gradients(replica, unit, run->action->final);
    return 0;
}

static void begin_range(const struct run *run, int unit)
{
    const struct pt_engine *engine = run->stage->replica->engine;
    int first_layer = pt_chunk_layers(run->stage->shard, run->action->chunk).first;
    if (unit == EMBEDDING_UNIT || unit == head_unit(run->stage))
        pt_engine_begin(engine, unit == EMBEDDING_UNIT ? "embedding" : "head", -1);
    else
        pt_engine_begin(engine, "layer", first_layer + unit - run->layers.first);
}

int pt_stage_run(struct pt_stage *stage, const struct pt_action *action,
                 const struct pt_action *next, struct pt_error *error)
{
    struct run run = run_of(stage, action);
    int after = next ? run_of(stage, next).first : PT_NO_UNIT;
    for (int unit = run.first; unit != run.last + run.step; unit += run.step) {
        begin_range(&run, unit);
        if (run_unit(&run, unit, unit == run.last ? after : unit + run.step, error))
            return -1;
        pt_engine_end(stage->replica->engine);
    }
    return 0;
}
