#include "worker/layers/stage.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "model/modules/embedding.h"
#include "worker/parallel/pipeline.h"
#include "worker/parallel/ring_attention.h"

static const struct pt_module_code *const code[PT_MODULE_TYPES] = {
    [PT_EMBEDDING] = &pt_embedding_code,
    [PT_GQA] = &pt_gqa_code,
    [PT_MLA] = &pt_mla_code,
    [PT_MLP] = &pt_mlp_code,
    [PT_MOE] = &pt_moe_code,
    [PT_HEAD] = &pt_head_code,
};

/* One action on its way through the units of its chunk. */
struct traversal {
    struct pt_stage *stage;
    const struct pt_action *action;
    struct pt_unit_range visit;
    struct pt_tensor carry;
    struct pt_tensor_parallel tp;
    /* The present unit's. */
    struct pt_linear linear[PT_UNIT_SLOTS];
    struct pt_tensor shared[PT_SHARED_BUFFERS];
    struct pt_dropout_mask dropout; /* the present module's */
};

static const struct pt_unit_spec *unit_spec(const struct pt_stage *stage, int unit)
{
    return &stage->replica->parameters->units[unit].spec;
}

static struct pt_tensor at_offset(const struct pt_stage *stage, struct pt_buffer_spec spec,
                                  int64_t offset)
{
    return pt_tensor_at((char *)stage->arena.data + offset, spec.type, spec.rows, spec.cols);
}

static struct pt_tensor find_shared(const struct pt_stage *stage, enum pt_shared_buffer buffer,
                                    const struct pt_action *action, int layer)
{
    const struct pt_buffer_plan *plan = &stage->memory->shared[buffer];
    return at_offset(stage, plan->spec, pt_buffer_offset(plan, action, layer));
}

struct pt_tensor pt_stage_buffer(const struct pt_stage *stage, enum pt_shared_buffer buffer)
{
    return find_shared(stage, buffer, &(struct pt_action){0}, 0);
}

static struct pt_tensor boundary(void *stage, int number)
{
    if (number < 0)
        return (struct pt_tensor){0};
    return find_shared(stage, PT_BOUNDARY, &(struct pt_action){.saved = number}, 0);
}

/* The pass of one of a unit's modules, as far as its own buffers. */
static struct pt_pass pass_of(const struct pt_stage *stage, const struct pt_action *action,
                              int unit, int module)
{
    const struct pt_engine *engine = stage->replica->engine;
    const struct pt_unit_spec *spec = unit_spec(stage, unit);
    struct pt_pass pass = {
        .engine = engine,
        .ops = engine->ops,
        .device = engine->device,
        .shard = stage->shard,
        .mesh = stage->replica->mesh,
        .spec = &stage->shard->job.model.specs[spec->spec],
    };
    struct pt_buffer_spec buffers[PT_MODULE_BUFFERS] = {0};
    pt_modules[spec->modules[module]]->buffers(stage->shard, pass.spec, buffers);
    for (int i = 0; i < PT_MODULE_BUFFERS; i++) {
        const struct pt_buffer_plan *plan = &stage->memory->buffers[spec->modules[module]][i];
        int layer = buffers[i].lifetime == PT_CONSTANT ? spec->spec : stage->ordinals[unit][module];
        pass.buffer[i] = at_offset(stage, buffers[i], pt_buffer_offset(plan, action, layer));
    }
    return pass;
}

static void number_modules(struct pt_stage *stage)
{
    int unit = PT_EMBEDDING_UNIT + 1;
    for (int chunk = 0; chunk < stage->shard->pipeline.chunks; chunk++) {
        int counts[PT_MODULE_TYPES] = {0};
        for (int layer = 0; layer < pt_chunk_layers(stage->shard, chunk).count; layer++, unit++) {
            for (int i = 0; i < unit_spec(stage, unit)->module_count; i++) {
                enum pt_module_type type = unit_spec(stage, unit)->modules[i];
                stage->ordinals[unit][i] = counts[type];
                counts[type] += layer >= stage->shard->job.full_layers;
            }
        }
    }
}

static int prepare_modules(const struct pt_stage *stage, struct pt_error *error)
{
    bool done[PT_MAX_LAYER_SPECS][PT_MODULE_TYPES] = {0};
    for (int unit = 0; unit <= pt_head_unit(stage->shard); unit++) {
        const struct pt_unit_spec *spec = unit_spec(stage, unit);
        for (int i = 0; i < spec->module_count; i++) {
            if (!code[spec->modules[i]]->prepare || done[spec->spec][spec->modules[i]])
                continue;
            done[spec->spec][spec->modules[i]] = true;
            struct pt_pass pass = pass_of(stage, &(struct pt_action){0}, unit, i);
            if (code[spec->modules[i]]->prepare(&pass, error))
                return -1;
        }
    }
    return 0;
}

int pt_stage_open(struct pt_stage *stage, struct pt_error *error)
{
    int64_t words = stage->memory->activations / pt_dtype_size(PT_INT32);
    stage->in_transit = calloc(stage->schedule->boundaries, sizeof *stage->in_transit);
    stage->ordinals = calloc(pt_head_unit(stage->shard) + 1, sizeof *stage->ordinals);
    stage->overlap = calloc(1, sizeof *stage->overlap);
    if (!stage->in_transit || !stage->ordinals || !stage->overlap)
        return pt_out_of_memory(error);
    number_modules(stage);
    if (pt_engine_allocate(stage->replica->engine, PT_INT32, words, &stage->arena, error) ||
        pt_narrow_linears_open(&stage->narrow, stage->replica, stage->shard,
                               pt_stage_buffer(stage, PT_NARROW_SCRATCH), error) ||
        pt_dispatcher_open(&stage->dispatcher, stage->shard, &stage->replica->mesh->expert,
                           stage->schedule->in_flight, error))
        return -1;
    return prepare_modules(stage, error);
}

void pt_stage_close(struct pt_stage *stage)
{
    if (stage->replica) {
        pt_engine_release(stage->replica->engine, stage->arena);
        pt_narrow_linears_close(&stage->narrow, stage->replica->engine);
    }
    pt_dispatcher_close(stage->dispatcher);
    free(stage->in_transit);
    free(stage->ordinals);
    free(stage->overlap);
}

double pt_balance_factor(const struct pt_stage *stage)
{
    const struct pt_model *model = &stage->shard->job.model;
    double layers = (double)pt_max(pt_model_expert_layers(model), 1);
    return pt_model_experts(model) / ((double)pt_max(stage->tokens, 1) * layers);
}

/* The residual stream, or its gradient, after the chunk's first `layers` layers. */
static struct pt_tensor residual(const struct traversal *run, int layers, bool gradient)
{
    const int *boundaries = run->action->boundaries;
    if (layers < 0 || layers > run->visit.layers.count)
        return (struct pt_tensor){0};
    if (layers == 0)
        return boundary(run->stage, boundaries[gradient ? PT_D_IN : PT_IN]);
    if (layers == run->visit.layers.count)
        return boundary(run->stage, boundaries[gradient ? PT_D_OUT : PT_OUT]);
    return find_shared(run->stage, gradient ? PT_D_OUTPUT : PT_OUTPUT, run->action, layers - 1);
}

/* In how many chunks the module gathers its doutput as it is, or else 0. */
static int gathers_doutput(const struct pt_stage *stage, int unit, int module)
{
    const struct pt_unit_spec *spec = unit_spec(stage, unit);
    if (spec->modules[module] == PT_MOE ||
        pt_block_alters_branch(&stage->shard->job.model.specs[spec->spec]))
        return 0;
    return spec->modules[module] == PT_MLP ? stage->shard->tensor_chunks : 1;
}

/* Nothing in it depends on the layout. */
static struct pt_dropout_mask dropout_of(const struct traversal *run, int unit, int module)
{
    const struct pt_shard *shard = run->stage->shard;
    const struct pt_unit_spec *spec = unit_spec(run->stage, unit);
    int64_t micro_batch = shard->first_micro_batch + run->action->micro_batch;
    uint64_t layer = pt_mix64(pt_mix64(~run->stage->seed) + spec->layer);
    return (struct pt_dropout_mask){
        .key = pt_mix64(layer + (unit == PT_EMBEDDING_UNIT ? PT_UNIT_MODULES : module)),
        .first_sample = run->stage->first_sample + micro_batch * shard->job.mbs,
        .places = pt_context_places(shard->job.degrees.cp, shard->at.cp, shard->length),
    };
}

static struct pt_pass begin_pass(struct traversal *run, int unit, int module)
{
    struct pt_stage *stage = run->stage;
    int before = unit - run->visit.layers.first;
    bool first = module == 0, last = module == unit_spec(stage, unit)->module_count - 1;
    struct pt_pass pass = pass_of(stage, run->action, unit, module);
    pass.tp = &run->tp;
    pass.overlap = stage->overlap;
    pass.does = pt_action_passes(stage->shard, run->action, unit);
    pass.evaluating = stage->evaluating;
    pass.micro_batch = run->action->micro_batch;
    pass.documents = stage->documents ? stage->documents[pass.micro_batch] : 0;
    pass.trained_tokens = stage->trained_tokens;
    pass.linear = run->linear + (ptrdiff_t)module * PT_MODULE_PARAMETERS;
    pass.shared = run->shared;
    pass.input = first ? residual(run, before, false) : run->shared[PT_MIDDLE];
    pass.dinput = first ? residual(run, before, true) : run->shared[PT_D_MIDDLE];
    pass.output = last ? residual(run, before + 1, false) : run->shared[PT_MIDDLE];
    pass.doutput = last ? residual(run, before + 1, true) : run->shared[PT_D_MIDDLE];
    pass.carry = &run->carry;
    run->dropout = dropout_of(run, unit, module);
    pass.dropout = stage->evaluating ? NULL : &run->dropout;
    pt_narrow_linears_attach(&stage->narrow, &pass, unit, module, run->dropout,
                             run->linear + (ptrdiff_t)module * PT_MODULE_PARAMETERS);
    if (!first)
        pass.prefetches = gathers_doutput(stage, unit, module - 1);
    else if (before > 0)
        pass.prefetches = gathers_doutput(stage, unit - 1, PT_UNIT_MODULES - 1);
    if (unit_spec(stage, unit)->modules[module] == PT_MOE) {
        pass.routes = pt_dispatcher_routes(stage->dispatcher, before, run->action->saved);
        if (run->action->kind == PT_FORWARD && !stage->evaluating)
            pass.routes.load =
                pt_rows(run->shared[PT_EXPERT_LOAD], unit - (PT_EMBEDDING_UNIT + 1), 1);
        pass.balance_scale = (float)(stage->balance_weight * pt_balance_factor(stage));
    }
    return pass;
}

static int forward(struct traversal *run, int unit, struct pt_error *error)
{
    const struct pt_unit_spec *spec = unit_spec(run->stage, unit);
    const struct pt_span *layers = &run->visit.layers;
    for (int i = 0; i < spec->module_count; i++) {
        struct pt_pass pass = begin_pass(run, unit, i);
        if (code[spec->modules[i]]->forward(&pass, error))
            return -1;
    }
    bool goes_on = run->action->kind == PT_FORWARD && unit != layers->first + layers->count - 1;
    /* Under ZeRO-3, this unit's weights are overwritten as soon as the next one starts. */
    if (!goes_on || run->stage->replica->parameters->weight_buffer)
        pt_finish_steps(run->stage->overlap);
    if (goes_on)
        return 0;
    /* No module follows to add up the carry. After recomputing, no one wants the sum. */
    const struct pt_engine *engine = run->stage->replica->engine;
    struct pt_add add = {residual(run, layers->count, false), run->carry, run->shared[PT_BRANCH]};
    if (run->action->kind == PT_FORWARD)
        engine->ops->add(engine->device, &add);
    run->carry = (struct pt_tensor){0};
    return 0;
}

static int backward(struct traversal *run, int unit, struct pt_error *error)
{
    const struct pt_unit_spec *spec = unit_spec(run->stage, unit);
    struct pt_passes does = pt_action_passes(run->stage->shard, run->action, unit);
    bool is_layer = unit != PT_EMBEDDING_UNIT && unit != pt_head_unit(run->stage->shard);
    if (does.recomputed && is_layer && forward(run, unit, error))
        return -1;
    for (int i = spec->module_count - 1; i >= 0; i--) {
        const struct pt_module_code *module = code[spec->modules[i]];
        struct pt_pass pass = begin_pass(run, unit, i);
        if (does.input_gradient)
            module->backward(&pass);
        else if (module->backward_weights)
            module->backward_weights(&pass);
    }
    return 0;
}

static int run_unit(struct traversal *run, int unit, int next, struct pt_error *error)
{
    struct pt_replica *replica = run->stage->replica;
    int layer = (int)pt_min(pt_max(unit - run->visit.layers.first, 0), run->visit.layers.count - 1);
    for (enum pt_shared_buffer buffer = 0; buffer < PT_SHARED_BUFFERS; buffer++)
        run->shared[buffer] = find_shared(run->stage, buffer, run->action, layer);
    run->shared[PT_MIDDLE] = find_shared(run->stage, PT_MIDDLE, run->action,
                                         pt_saving_place(&run->stage->shard->job, layer));
    if (run->action->kind != PT_FORWARD)
        pt_replica_begin_gradients(replica, unit);
    pt_replica_acquire(replica, unit, next, run->linear);
    if (unit == pt_head_unit(run->stage->shard) && !run->linear[PT_UNEMBEDDING].weight.data) {
        struct pt_linear tied[PT_UNIT_SLOTS];
        pt_replica_acquire(replica, PT_EMBEDDING_UNIT, PT_NO_UNIT, tied);
        run->linear[PT_UNEMBEDDING] = tied[PT_TOKEN_TABLE];
    }
    if (run->action->kind == PT_FORWARD)
        return forward(run, unit, error);
    if (backward(run, unit, error))
        return -1;
    pt_replica_end_gradients(replica, unit, run->action->final);
    return 0;
}

static int compute(void *context, const struct pt_action *action, const struct pt_action *next,
                   struct pt_error *error)
{
    struct pt_stage *stage = context;
    const struct pt_engine *engine = stage->replica->engine;
    struct pt_unit_range visit = pt_action_units(stage->shard, action, stage->evaluating);
    struct traversal run = {
        .stage = stage,
        .action = action,
        .visit = visit,
        .tp = {.group = &stage->replica->mesh->tensor,
               .tokens = pt_stage_buffer(stage, PT_ALL_TOKENS),
               .gradients = {pt_stage_buffer(stage, PT_ALL_GRADIENTS),
                             pt_stage_buffer(stage, PT_CHUNKED_GRADIENTS)},
               .partial_sums = pt_stage_buffer(stage, PT_PARTIAL_SUMS)},
    };
    int after = next ? pt_action_units(stage->shard, next, stage->evaluating).first : PT_NO_UNIT;
    for (int unit = visit.first; unit != visit.last + visit.step; unit += visit.step) {
        if (unit == PT_EMBEDDING_UNIT || unit == pt_head_unit(stage->shard))
            pt_engine_begin(engine, unit == PT_EMBEDDING_UNIT ? "embedding" : "head", -1);
        else
            pt_engine_begin(engine, "layer", unit_spec(stage, unit)->layer);
        if (run_unit(&run, unit, unit == visit.last ? after : unit + visit.step, error))
            return -1;
        pt_engine_end(engine);
    }
    return 0;
}

int pt_stage_run(struct pt_stage *stage, struct pt_error *error)
{
    struct pt_pipeline_stage pipeline = {
        .schedule = stage->schedule,
        .group = &stage->replica->mesh->pipeline,
        .evaluating = stage->evaluating,
        .in_transit = stage->in_transit,
        .boundary = boundary,
        .compute = compute,
        .context = stage,
    };
    pt_narrow_linears_expire(&stage->narrow);
    const struct pt_engine *engine = stage->replica->engine;
    struct pt_tensor load = pt_stage_buffer(stage, PT_EXPERT_LOAD);
    bool counting = stage->dispatcher && !stage->evaluating;
    if (counting)
        engine->ops->fill(engine->device, load, 0);
    if (pt_pipeline_run(&pipeline, error))
        return -1;
    if (counting)
        pt_download_expert_load(stage->dispatcher, load);
    return 0;
}
