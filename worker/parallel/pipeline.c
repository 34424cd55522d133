#include "worker/parallel/pipeline.h"

#include "worker/parallel/tracker.h"

enum { MOST_PAIRED = 4 };

/* An evaluation runs the forward half of the same list, which keeps its order and its buffers. */
static bool is_wanted(const struct pt_stage *stage, const struct pt_action *action)
{
    return !stage->evaluating || action->kind == PT_FORWARD || action->kind == PT_RECEIVE_INPUT ||
           action->kind == PT_SEND_OUTPUT;
}

/* Starts the transfers that go out together with `first`, and returns the action after them. */
static const struct pt_action *start_transfers(struct pt_stage *stage,
                                               const struct pt_action *first)
{
    struct pt_message messages[MOST_PAIRED];
    int boundaries[MOST_PAIRED], count = 0, stages = stage->shard->pipeline.stages;
    const struct pt_action *action = first;
    do {
        if (!is_wanted(stage, action))
            continue;
        /* Each rank trades only its own tokens, with the rank at its coordinates over there. */
        boundaries[count] = action->boundaries[pt_transfer_boundary(action)];
        messages[count] = (struct pt_message){
            .tensor = pt_stage_boundary(stage, boundaries[count]),
            .peer = (stage->shard->at.pp + stages + pt_transfer_side(action)) % stages,
            .send = pt_action_is_send(action),
        };
        count++;
    } while (action++->paired);
    struct pt_event event = pt_exchange(&stage->replica->mesh->pipeline, messages, count);
    while (count--)
        stage->in_transit[boundaries[count]] = event;
    return action;
}

static void await_boundary(struct pt_stage *stage, int boundary)
{
    pt_wait(stage->replica->engine, stage->in_transit[boundary]);
    stage->in_transit[boundary] = (struct pt_event){0};
}

static int compute(struct pt_stage *stage, const struct pt_action *action,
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
    pt_engine_begin(stage->replica->engine, names[action->kind], action->micro_batch);
    if (pt_stage_run(stage, action, next < end ? next : NULL, error))
        return -1;
    pt_engine_end(stage->replica->engine);
    return 0;
}

int pt_pipeline_run(struct pt_stage *stage, struct pt_tally *tally, struct pt_error *error)
{
    const struct pt_action *action = stage->schedule->actions;
    const struct pt_action *end = action + stage->schedule->count;
    struct pt_tracker *tracker = stage->replica->engine->tracker;
    int forwards_left = stage->shard->micro_batches * stage->shard->pipeline.chunks;
    bool filling = true;
    while (action < end) {
        if (pt_action_is_transfer(action)) {
            action = start_transfers(stage, action);
            continue;
        }
        bool forward = action->kind == PT_FORWARD;
        pt_tracker_begin_pass(tracker, filling || forwards_left == 0);
        if (is_wanted(stage, action) && compute(stage, action, end, error))
            return -1;
        if (forward && tally)
            pt_tally_add(tally, stage, action);
        filling &= forward;
        forwards_left -= forward;
        action++;
    }
    for (int boundary = 0; boundary < stage->schedule->boundaries; boundary++)
        await_boundary(stage, boundary);
    return 0;
}
