/* The bridge's collectives: each goes to the own backend, unless its group has several kinds. */
#include "kernels/bridge/state.h"

/* Runs an operation of the own backend, whose arguments after the stream are given. */
#define WITHIN_KIND(group, operation, stream, ...)                                                 \
    (pt_bridge_make_way((group)->bridge, stream)                                                   \
         ? pt_bridge_event((group)->bridge, (group)->bridge->own.backend->collective->operation(   \
                                                (group)->near, stream, __VA_ARGS__))               \
         : (struct pt_event){0})

static struct pt_bridge_group *group_of(struct pt_communicator *communicator)
{
    return (struct pt_bridge_group *)communicator;
}

static int connect_both(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                        struct pt_error *error)
{
    struct pt_bridge *bridge = pt_bridge_of(device);
    pt_bridge_start_errand(bridge, (struct pt_errand){PT_ERRAND_CONNECT, .rendezvous = rendezvous});
    if (!pt_bridge_finish_errand(bridge)) {
        *error = bridge->failure;
        pt_error_prefix(error, "ranks with different backends meet through the host");
        return -1;
    }
    if (pt_bridge_on_host(bridge))
        return 0;
    return bridge->own.backend->collective->connect(bridge->own.device, rendezvous, error);
}

static void disconnect_both(struct pt_device *device)
{
    struct pt_bridge *bridge = pt_bridge_of(device);
    if (!pt_bridge_settle(bridge))
        return;
    /* Side by side, since either may wait for ranks that still need the other to move. */
    pt_bridge_start_errand(bridge, (struct pt_errand){.kind = PT_ERRAND_DISCONNECT});
    if (!pt_bridge_on_host(bridge))
        bridge->own.backend->collective->disconnect(bridge->own.device);
    pt_bridge_finish_errand(bridge);
    pt_bridge_free_groups(bridge);
}

static struct pt_event all_reduce(struct pt_communicator *communicator, enum pt_stream stream,
                                  struct pt_tensor x)
{
    struct pt_bridge_group *group = group_of(communicator);
    return group->far ? pt_bridge_all_reduce(group, stream, x)
                      : WITHIN_KIND(group, all_reduce, stream, x);
}

static struct pt_event all_gather(struct pt_communicator *communicator, enum pt_stream stream,
                                  struct pt_tensor whole, struct pt_tensor part)
{
    struct pt_bridge_group *group = group_of(communicator);
    struct pt_bridge_sweep sweep = {.whole = whole, .part = part};
    return group->far ? pt_bridge_sweep(group, stream, sweep)
                      : WITHIN_KIND(group, all_gather, stream, whole, part);
}

static struct pt_event reduce_scatter(struct pt_communicator *communicator, enum pt_stream stream,
                                      struct pt_tensor part, struct pt_tensor whole)
{
    struct pt_bridge_group *group = group_of(communicator);
    struct pt_bridge_sweep sweep = {.sums = true, .whole = whole, .part = part};
    return group->far ? pt_bridge_sweep(group, stream, sweep)
                      : WITHIN_KIND(group, reduce_scatter, stream, part, whole);
}

static struct pt_event exchange(struct pt_communicator *communicator, enum pt_stream stream,
                                const struct pt_message *messages, int count)
{
    struct pt_bridge_group *group = group_of(communicator);
    return group->far ? pt_bridge_exchange(group, stream, messages, count)
                      : WITHIN_KIND(group, exchange, stream, messages, count);
}

static void wait_for(struct pt_device *device, struct pt_event event)
{
    pt_bridge_wait(pt_bridge_of(device), event);
}

const struct pt_collective_api pt_bridge_collective_api = {
    .connect = connect_both,
    .disconnect = disconnect_both,
    .join = pt_bridge_join,
    .all_reduce = all_reduce,
    .all_gather = all_gather,
    .reduce_scatter = reduce_scatter,
    .exchange = exchange,
    .wait = wait_for,
};
