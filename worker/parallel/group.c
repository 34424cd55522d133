#include "worker/parallel/group.h"

#include "worker/parallel/tracker.h"

static const struct pt_event finished;

static const struct pt_collective_api *api(const struct pt_group *group)
{
    return group->engine->backend->collective;
}

/* These two bracket the backend's call. */
static void begin(const struct pt_group *group, struct pt_collective collective, int64_t sent)
{
    if (group->sent)
        *group->sent += sent;
    collective.lane = group->lane;
    pt_tracker_starting(group->engine->tracker, collective, group->stream);
}

static struct pt_event end(const struct pt_group *group, struct pt_event event)
{
    pt_tracker_started(group->engine->tracker, event);
    return event;
}

static struct pt_collective one(enum pt_collective_kind kind)
{
    return (struct pt_collective){kind, .turns = {1}};
}

static struct pt_event move_alone(const struct pt_group *group, struct pt_tensor to,
                                  struct pt_tensor from)
{
    if (to.data != from.data)
        group->engine->ops->copy(group->engine->device, to, from);
    return finished;
}

struct pt_event pt_all_reduce(const struct pt_group *group, struct pt_tensor x)
{
    if (group->size == 1)
        return finished;
    begin(group, one(PT_COLLECTIVE_ALL_REDUCE),
          2 * pt_tensor_bytes(x) * (group->size - 1) / group->size);
    return end(group, api(group)->all_reduce(group->communicator, group->stream, x));
}

struct pt_event pt_all_gather(const struct pt_group *group, struct pt_tensor whole,
                              struct pt_tensor part)
{
    if (group->size == 1)
        return move_alone(group, whole, part);
    begin(group, one(PT_COLLECTIVE_ALL_GATHER), pt_tensor_bytes(part) * (group->size - 1));
    return end(group, api(group)->all_gather(group->communicator, group->stream, whole, part));
}

struct pt_event pt_reduce_scatter(const struct pt_group *group, struct pt_tensor part,
                                  struct pt_tensor whole)
{
    if (group->size == 1)
        return move_alone(group, part, whole);
    begin(group, one(PT_COLLECTIVE_REDUCE_SCATTER), pt_tensor_bytes(part) * (group->size - 1));
    return end(group, api(group)->reduce_scatter(group->communicator, group->stream, part, whole));
}

struct pt_event pt_exchange(const struct pt_group *group, const struct pt_message *messages,
                            int count)
{
    if (group->size == 1)
        return finished;
    /* Outside the pipeline, a member that has no messages takes its turn all the same. */
    bool by_pairs = group->lane == PT_LANE_NEXT_STAGE;
    struct pt_collective collective = {PT_COLLECTIVE_EXCHANGE, .turns = {!by_pairs}};
    int64_t sent = 0;
    for (int i = 0; i < count; i++) {
        sent += messages[i].send ? pt_tensor_bytes(messages[i].tensor) : 0;
        collective.turns[messages[i].peer != (group->index + 1) % group->size] += by_pairs;
    }
    begin(group, collective, sent);
    return end(group,
               count ? api(group)->exchange(group->communicator, group->stream, messages, count)
                     : finished);
}

void pt_wait(const struct pt_engine *engine, struct pt_event event)
{
    if (!event.id)
        return;
    pt_tracker_waiting(engine->tracker, event);
    engine->backend->collective->wait(engine->device, event);
    pt_tracker_waited(engine->tracker);
}

int pt_fetch_result(const struct pt_group *group, struct pt_event event, void *host,
                    struct pt_tensor from, struct pt_error *error)
{
    pt_wait(group->engine, event);
    if (!api(group)->fetch || !event.id)
        return pt_engine_fetch(group->engine, host, from, error);
    return api(group)->fetch(group->engine->device, event.stream, host, from, error);
}

int pt_barrier(const struct pt_group *group, struct pt_tensor spare, struct pt_error *error)
{
    const struct pt_engine *engine = group->engine;
    pt_wait(engine, pt_all_reduce(group, spare));
    return engine->backend->device->synchronize(engine->device, error);
}
