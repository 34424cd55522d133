#include "worker/model/stage.h"

#include "worker/model/positions.h"
#include "worker/model/units.h"
#include "worker/parallel/expert.h"

enum { EMBEDDING_UNIT = 0 };

static int head_unit(const struct pt_stage *stage)
{
    return stage->shard->layers.count + 1;
}

static struct pt_tensor find(const struct pt_stage *stage, enum pt_buffer buffer, int layer,
                             int micro_batch)
{
    const struct pt_buffer_plan *plan = &stage->memory->buffers[buffer];
    int64_t offset = plan->offset + layer * plan->layer_step +
                     micro_batch % stage->memory->in_flight * plan->micro_batch_step;
    return pt_tensor_at((char *)stage->arena.data + offset, plan->type, plan->rows, plan->cols);
}

struct pt_tensor pt_stage_buffer(const struct pt_stage *stage, enum pt_buffer buffer)
{
    return find(stage, buffer, 0, 0);
}

struct pt_tensor pt_stage_residual(const struct pt_stage *stage, int layers, int micro_batch)
{
    bool end = layers == stage->shard->layers.count;
    return find(stage, end ? PT_STAGE_OUTPUT : PT_INPUT, layers, micro_batch);
}

struct pt_tensor pt_stage_residual_gradient(const struct pt_stage *stage, int layers)
{
    return pt_stage_buffer(stage, layers % 2 ? PT_D_ODD : PT_D_EVEN);
}

int pt_stage_open(struct pt_stage *stage, struct pt_error *error)
{
    const struct pt_engine *engine = stage->replica->engine;
    int64_t words = stage->memory->activations / pt_dtype_size(PT_INT32);
    if (pt_engine_allocate(engine, PT_INT32, words, &stage->arena, error) ||
        pt_dispatcher_open(&stage->dispatcher, stage->shard, stage->memory->in_flight, error) ||
        pt_upload_rope_table(engine, stage->shard, pt_stage_buffer(stage, PT_ROPE_TABLE), error))
        return -1;
    return pt_upload_positions(engine, stage->shard, pt_stage_buffer(stage, PT_POSITIONS), error);
}

void pt_stage_close(struct pt_stage *stage)
{
    if (stage->replica)
        pt_engine_release(stage->replica->engine, stage->arena);
    pt_dispatcher_close(stage->dispatcher);
}

double pt_balance_factor(const struct pt_workload *job)
{
    return job->model.experts / ((double)job->seq * job->seq * job->batch * job->model.layers);
}

static void acquire_weights(struct pt_stage *stage, int unit, struct pt_pass *pass)
{
    pt_replica_acquire(stage->replica, unit, pass->linear);
    if (unit == head_unit(stage) && !pass->linear[PT_SLOT_HEAD].weight.data) {
        struct pt_linear tied[PT_SLOT_COUNT];
        pt_replica_acquire(stage->replica, EMBEDDING_UNIT, tied);
        pass->linear[PT_SLOT_HEAD] = tied[PT_SLOT_EMBEDDING];
    }
}

static void begin_pass(struct pt_stage *stage, int unit, int micro_batch, struct pt_pass *pass)
{
    const struct pt_engine *engine = stage->replica->engine;
    bool has_input = unit != EMBEDDING_UNIT, has_output = unit != head_unit(stage);
    int layer = has_input && has_output ? unit - 1 : 0;
    *pass = (struct pt_pass){
        .engine = engine,
        .ops = engine->ops,
        .device = engine->device,
        .shard = stage->shard,
        .mesh = stage->replica->mesh,
        .micro_batch = micro_batch,
        .dispatcher = stage->dispatcher,
        .balance_scale = (float)(stage->balance_weight * pt_balance_factor(&stage->shard->job)),
    };
    acquire_weights(stage, unit, pass);
    for (enum pt_buffer buffer = 0; buffer < PT_BUFFER_COUNT; buffer++)
        pass->buffer[buffer] = find(stage, buffer, layer, micro_batch);
    if (has_input) {
        pass->input = pt_stage_residual(stage, unit - 1, micro_batch);
        pass->dinput = pt_stage_residual_gradient(stage, unit - 1);
    }
    if (has_output) {
        pass->output = pt_stage_residual(stage, unit, micro_batch);
        pass->doutput = pt_stage_residual_gradient(stage, unit);
    }
    if (stage->dispatcher)
        pass->traffic = pt_dispatcher_traffic(stage->dispatcher, layer, micro_batch);
}

int pt_stage_forward(struct pt_stage *stage, int micro_batch, struct pt_error *error)
{
    struct pt_pass pass;
    if (stage->shard->first_stage) {
        begin_pass(stage, EMBEDDING_UNIT, micro_batch, &pass);
        pt_embedding_forward(&pass);
    }
    for (int unit = 1; unit < head_unit(stage); unit++) {
        begin_pass(stage, unit, micro_batch, &pass);
        pt_attention_forward(&pass);
        if (!stage->shard->job.model.experts)
            pt_mlp_forward(&pass);
        else if (pt_moe_forward(&pass, error))
            return -1;
    }
    if (stage->shard->last_stage) {
        begin_pass(stage, head_unit(stage), micro_batch, &pass);
        pt_head_forward(&pass);
    }
    return 0;
}

static void backward_input(const struct pt_stage *stage, int unit, const struct pt_pass *pass)
{
    if (unit == head_unit(stage)) {
        pt_head_backward_input(pass);
    } else if (unit != EMBEDDING_UNIT) {
        (stage->shard->job.model.experts ? pt_moe_backward_input : pt_mlp_backward_input)(pass);
        pt_attention_backward_input(pass);
    }
}

static void backward_weights(const struct pt_stage *stage, int unit, const struct pt_pass *pass)
{
    if (unit == head_unit(stage)) {
        pt_head_backward_weights(pass);
    } else if (unit == EMBEDDING_UNIT) {
        pt_embedding_backward_weights(pass);
    } else {
        (stage->shard->job.model.experts ? pt_moe_backward_weights : pt_mlp_backward_weights)(pass);
        pt_attention_backward_weights(pass);
    }
}

void pt_stage_backward(struct pt_stage *stage, int micro_batch)
{
    int first = EMBEDDING_UNIT + !stage->shard->first_stage;
    int last = head_unit(stage) - !stage->shard->last_stage;
    for (int unit = last; unit >= first; unit--) {
        struct pt_pass pass;
        begin_pass(stage, unit, micro_batch, &pass);
        backward_input(stage, unit, &pass);
        backward_weights(stage, unit, &pass);
        if (micro_batch == stage->shard->micro_batches - 1)
            pt_replica_gradients_ready(stage->replica, unit);
    }
}
