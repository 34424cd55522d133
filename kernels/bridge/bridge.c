/*
 * The bridge's device is the own backend's, so operations and copies go straight there. Only the
 * collectives, synchronize() and close() pass through here.
 */
#include "kernels/bridge/bridge.h"

#include <stdlib.h>

#include "kernels/bridge/crossing.h"

static struct pt_bridge *bridge_of(struct pt_device *device)
{
    return *pt_device_wrapper(device);
}

static void count_subgroups(struct pt_bridge_group *group, const int *ranks)
{
    const struct pt_bridge_options *own = &group->bridge->own;
    for (int i = 0; i < group->size; i++) {
        int backend = own->backend_of[ranks[i]];
        group->members[i] = (struct pt_bridge_member){backend, group->subgroups[backend].count++};
        group->subgroups[backend].before += i < group->index;
        group->widen |= own->types[backend] != own->types[group->backend];
    }
}

static void list_subgroups(struct pt_bridge_group *group)
{
    int *next = group->by_backend;
    for (int backend = 0; backend < PT_MAX_BACKENDS; backend++) {
        group->subgroups[backend].members = next;
        next += group->subgroups[backend].count;
    }
    int foreign = group->subgroups[group->backend].count;
    for (int i = 0; i < group->size; i++) {
        struct pt_bridge_member member = group->members[i];
        group->subgroups[member.backend].members[member.index] = i;
        group->rows[member.backend == group->backend ? member.index : foreign++] = i;
    }
}

static int join_native(struct pt_bridge_group *group, const struct pt_membership *all,
                       struct pt_error *error)
{
    const struct pt_bridge_options *own = &group->bridge->own;
    const struct pt_bridge_subgroup *subgroup = &group->subgroups[group->backend];
    if (subgroup->count <= 1)
        return 0;
    int *ranks = calloc(subgroup->count, sizeof *ranks);
    if (!ranks)
        return pt_out_of_memory(error);
    for (int i = 0; i < subgroup->count; i++)
        ranks[i] = all->ranks[subgroup->members[i]];
    /* Neighbours in the group that are of one backend are neighbours in its subgroup too. */
    struct pt_membership native = {all->name,        ranks,      subgroup->count,
                                   subgroup->before, all->usage, NULL};
    int status = own->backend->collective->join(own->device, &native, &group->native, error);
    free(ranks);
    return status;
}

static int join(struct pt_device *device, const struct pt_membership *membership,
                struct pt_communicator **communicator, struct pt_error *error)
{
    struct pt_bridge *bridge = bridge_of(device);
    struct pt_bridge_group *group = malloc(sizeof *group);
    if (!group)
        return pt_out_of_memory(error);
    *group = (struct pt_bridge_group){.bridge = bridge,
                                      .next = bridge->groups,
                                      .size = membership->size,
                                      .index = membership->index,
                                      .backend = bridge->own.backend_of[bridge->own.rank]};
    bridge->groups = group;
    *communicator = (struct pt_communicator *)group;

    group->members = calloc(group->size, sizeof *group->members);
    group->by_backend = calloc(group->size, sizeof *group->by_backend);
    group->rows = calloc(group->size, sizeof *group->rows);
    if (!group->members || !group->by_backend || !group->rows)
        return pt_out_of_memory(error);
    count_subgroups(group, membership->ranks);
    list_subgroups(group);

    struct pt_membership on_host = *membership;
    on_host.parent = NULL; /* it is the bridge's, and only mixed groups meet on the host */
    if (pt_bridge_settle(bridge) && group->subgroups[group->backend].count < group->size &&
        pt_bridge_reserve_sweeps(group))
        pt_bridge_submit(bridge, (struct pt_proxy_request){PT_PROXY_JOIN, .membership = &on_host,
                                                           .group = &group->host});
    if (pt_bridge_complete(bridge))
        return join_native(group, membership, error);
    *error = bridge->failure;
    return -1;
}

static void free_groups(struct pt_bridge *bridge)
{
    while (bridge->groups) {
        struct pt_bridge_group *group = bridge->groups;
        bridge->groups = group->next;
        free(group->members);
        free(group->by_backend);
        free(group->rows);
        free(group);
    }
}

/* Runs an operation of the own backend, whose arguments after the stream are given. */
#define NATIVE(group, operation, stream, ...)                                                      \
    (pt_bridge_make_way((group)->bridge, stream)                                                   \
         ? pt_bridge_event((group)->bridge, (group)->bridge->own.backend->collective->operation(   \
                                                (group)->native, stream, __VA_ARGS__))             \
         : (struct pt_event){0})

static struct pt_bridge_group *group_of(struct pt_communicator *communicator)
{
    return (struct pt_bridge_group *)communicator;
}

static int connect_both(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                        struct pt_error *error)
{
    struct pt_bridge *bridge = bridge_of(device);
    pt_bridge_submit(bridge, (struct pt_proxy_request){PT_PROXY_CONNECT, .rendezvous = rendezvous});
    if (!pt_bridge_complete(bridge)) {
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
    struct pt_bridge *bridge = bridge_of(device);
    if (!pt_bridge_settle(bridge))
        return;
    /* Side by side, since either may wait for ranks that still need the other to move. */
    pt_bridge_submit(bridge, (struct pt_proxy_request){.action = PT_PROXY_DISCONNECT});
    if (!pt_bridge_on_host(bridge))
        bridge->own.backend->collective->disconnect(bridge->own.device);
    pt_bridge_complete(bridge);
    free_groups(bridge);
}

static struct pt_event all_reduce(struct pt_communicator *communicator, enum pt_stream stream,
                                  struct pt_tensor x)
{
    struct pt_bridge_group *group = group_of(communicator);
    return group->host ? pt_bridge_all_reduce(group, stream, x)
                       : NATIVE(group, all_reduce, stream, x);
}

static struct pt_event all_gather(struct pt_communicator *communicator, enum pt_stream stream,
                                  struct pt_tensor whole, struct pt_tensor part)
{
    struct pt_bridge_group *group = group_of(communicator);
    struct pt_bridge_sweep sweep = {.whole = whole, .part = part};
    return group->host ? pt_bridge_sweep(group, stream, sweep)
                       : NATIVE(group, all_gather, stream, whole, part);
}

static struct pt_event reduce_scatter(struct pt_communicator *communicator, enum pt_stream stream,
                                      struct pt_tensor part, struct pt_tensor whole)
{
    struct pt_bridge_group *group = group_of(communicator);
    struct pt_bridge_sweep sweep = {.sums = true, .whole = whole, .part = part};
    return group->host ? pt_bridge_sweep(group, stream, sweep)
                       : NATIVE(group, reduce_scatter, stream, part, whole);
}

static struct pt_event exchange(struct pt_communicator *communicator, enum pt_stream stream,
                                const struct pt_message *messages, int count)
{
    struct pt_bridge_group *group = group_of(communicator);
    return group->host ? pt_bridge_exchange(group, stream, messages, count)
                       : NATIVE(group, exchange, stream, messages, count);
}

static void wait_for(struct pt_device *device, struct pt_event event)
{
    pt_bridge_wait(bridge_of(device), event);
}

static const struct pt_collective_api collective_api = {
    .connect = connect_both,
    .disconnect = disconnect_both,
    .join = join,
    .all_reduce = all_reduce,
    .all_gather = all_gather,
    .reduce_scatter = reduce_scatter,
    .exchange = exchange,
    .wait = wait_for,
};

static void close_device(struct pt_device *device)
{
    struct pt_bridge *bridge = bridge_of(device);
    if (bridge->proxy.pending) /* a failure left it waiting, perhaps for ever, with this memory */
        return;
    pt_bridge_close_proxy(bridge);
    free_groups(bridge);
    pt_bridge_release_staging(bridge);
    bridge->own.backend->device->release(device, bridge->scratch);
    bridge->own.backend->device->close(device);
    free(bridge->asked);
    free(bridge);
}

static int synchronize(struct pt_device *device, struct pt_error *error)
{
    struct pt_bridge *bridge = bridge_of(device);
    if (pt_bridge_make_way(bridge, PT_STREAM_COMPUTE) && pt_bridge_drain(bridge))
        return 0;
    *error = bridge->failure;
    return -1;
}

int pt_bridge_open(const struct pt_bridge_options *options, const struct pt_backend **backend,
                   struct pt_device **device, struct pt_error *error)
{
    const struct pt_device_api *own = options->backend->device;
    struct pt_bridge *bridge = malloc(sizeof *bridge);
    if (!bridge)
        return pt_out_of_memory(error);
    *bridge = (struct pt_bridge){.own = *options, .face = *options->backend, .device_api = *own};
    if (own->allocate(options->device, pt_bridge_scratch_bytes(options), &bridge->scratch, error) ||
        pt_bridge_open_proxy(bridge, error)) {
        if (bridge->scratch)
            own->release(options->device, bridge->scratch);
        free(bridge);
        return -1;
    }
    bridge->device_api.open = NULL;
    bridge->device_api.close = close_device;
    bridge->device_api.synchronize = synchronize;
    bridge->face.device = &bridge->device_api;
    bridge->face.collective = &collective_api;
    *pt_device_wrapper(options->device) = bridge;
    *backend = &bridge->face;
    *device = options->device;
    return 0;
}
