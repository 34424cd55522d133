#include "worker/parallel/pipeline.h"

/* Each rank trades only its own tokens, with the rank at its coordinates in the next stage. */
static struct pt_message message_of(const struct pt_stage *stage, const struct pt_action *action)
{
    enum pt_action_kind kind = action->kind;
    bool with_next = kind == PT_SEND_OUTPUT || kind == PT_RECEIVE_GRADIENT;
    bool gradient = kind == PT_SEND_GRADIENT || kind == PT_RECEIVE_GRADIENT;
    int boundary = with_next ? stage->shard->layers.count : 0;
    return (struct pt_message){
        .tensor = gradient ? pt_stage_residual_gradient(stage, boundary)
                           : pt_stage_residual(stage, boundary, action->micro_batch),
        .peer = stage->shard->at.pp + (with_next ? 1 : -1),
        .send = kind == PT_SEND_OUTPUT || kind == PT_SEND_GRADIENT,
    };
}

int pt_pipeline_run(struct pt_stage *stage, const struct pt_schedule *schedule,
                    struct pt_error *error)
{
    const struct pt_group *group = &stage->replica->mesh->pipeline;
    for (int i = 0; i < schedule->count; i++) {
        const struct pt_action *action = &schedule->actions[i];
        if (action->kind == PT_FORWARD) {
            if (pt_stage_forward(stage, action->micro_batch, error))
                return -1;
        } else if (action->kind == PT_BACKWARD) {
            pt_stage_backward(stage, action->micro_batch);
        } else {
            struct pt_message messages[2] = {message_of(stage, action)};
            if (action->paired)
                messages[1] = message_of(stage, &schedule->actions[++i]);
            pt_wait(group->engine, pt_exchange(group, messages, 1 + action->paired));
        }
    }
    return 0;
}
