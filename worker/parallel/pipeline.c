#include "worker/parallel/pipeline.h"

#include "worker/parallel/tracker.h"

enum { MOST_PAIRED = 4 };

/* An evaluation runs the forward half of the same list, which keeps its order and its buffers. */
static bool is_wanted(const struct pt_pipeline_stage *stage, const struct pt_action *action)
{
    return !stage->evaluating || action->kind == PT_FORWARD || action->kind == PT_RECEIVE_INPUT ||
           action->kind == PT_SEND_OUTPUT;
}

/* Starts the transfers that go out together with `first`, and returns the action after them. */
static const struct pt_action *start_transfers(const struct pt_pipeline_stage *stage,
                                               const struct pt_action *first)
{
    struct pt_message messages[MOST_PAIRED];
    int boundaries[MOST_PAIRED], count = 0, stages = stage->group->size;
    const struct pt_action *action = first;
    do {
        if (!is_wanted(stage, action))
            continue;
        /* Each rank trades only its own tokens, with the rank at its coordinates over there. */
        boundaries[count] = action->boundaries[pt_transfer_boundary(action)];
        messages[count] = (struct pt_message){
            .tensor = stage->boundary(stage->context, boundaries[count]),
            .peer = (stage->group->index + stages + pt_transfer_side(action)) % stages,
            .send = pt_action_is_send(action),
        };
        count++;
    } while (action++->paired);
    struct pt_event event = pt_exchange(stage->group, messages, count);
    while (count--)
        stage->in_transit[boundaries[count]] = event;
    return action;
}

static void await_boundary(const struct pt_pipeline_stage *stage, int boundary)
{
    pt_wait(stage->group->engine, stage->in_transit[boundary]);
    stage->in_transit[boundary] = (struct pt_event){0};
}

static int compute(const struct pt_pipeline_stage *stage, const struct pt_action *action,
                   const struct pt_action *end, struct pt_error *error)
{
    static const char *const names[] = {
        [PT_FORWARD] = "forward",
        [PT_BACKWARD] = "backward",
        [PT_BACKWARD_INPUT] = "backward input",
        [PT_BACKWARD_WEIGHTS] = "backward weights",
    };
    const struct pt_action *next = action + 1;
    while (next < end && (pt_action_is_transfer(next) || !is_wanted(stage, next)))
        next++;
    for (int i = 0; i < PT_BOUNDARY_COUNT; i++)
        if (action->boundaries[i] >= 0)
            await_boundary(stage, action->boundaries[i]);
    pt_engine_begin(stage->group->engine, names[action->kind], action->micro_batch);
    if (stage->compute(stage->context, action, next < end ? next : NULL, error))
        return -1;
    pt_engine_end(stage->group->engine);
    return 0;
}

int pt_pipeline_run(const struct pt_pipeline_stage *stage, struct pt_error *error)
{
    const struct pt_action *action = stage->schedule->actions;
    const struct pt_action *end = action + stage->schedule->count;
    struct pt_tracker *tracker = stage->group->engine->tracker;
    const struct pt_action *last_forward = end - 1;
    while (last_forward->kind != PT_FORWARD)
        last_forward--;
    bool filling = true;
    while (action < end) {
        if (pt_action_is_transfer(action)) {
            action = start_transfers(stage, action);
            continue;
        }
        pt_tracker_begin_pass(tracker, filling || action > last_forward);
        if (is_wanted(stage, action) && compute(stage, action, end, error))
            return -1;
        filling &= action->kind == PT_FORWARD;
        action++;
    }
    for (int boundary = 0; boundary < stage->schedule->boundaries; boundary++)
        await_boundary(stage, boundary);
    return 0;
}
