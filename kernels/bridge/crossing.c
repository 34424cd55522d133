#include "kernels/bridge/crossing.h"

#include <stdlib.h>
#include <string.h>

void pt_bridge_release_staging(struct pt_bridge *bridge)
{
    const struct pt_device_api *api = bridge->own.backend->device;
    if (bridge->staging && api->release_host)
        api->release_host(bridge->own.device, bridge->staging);
    else
        free(bridge->staging);
    bridge->staging = NULL;
    bridge->staging_bytes = 0;
}

static int grow_staging(struct pt_bridge *bridge, int64_t bytes, struct pt_error *error)
{
    const struct pt_device_api *api = bridge->own.backend->device;
    if (api->synchronize(bridge->own.device, error)) /* an upload may still be reading it */
        return -1;
    pt_bridge_release_staging(bridge);
    void *memory = api->allocate_host ? NULL : malloc(bytes);
    if (api->allocate_host && api->allocate_host(bridge->own.device, bytes, &memory, error))
        return -1;
    if (!memory)
        return pt_out_of_memory(error);
    bridge->staging = memory;
    bridge->staging_bytes = bytes;
    return 0;
}

static int grow_lists(struct pt_bridge *bridge, int messages, struct pt_error *error)
{
    free(bridge->asked);
    bridge->asked = calloc(messages, 3 * sizeof *bridge->asked);
    if (!bridge->asked)
        return pt_out_of_memory(error);
    bridge->posted = bridge->asked + messages;
    bridge->native = bridge->posted + messages;
    bridge->message_capacity = messages;
    return 0;
}

bool pt_bridge_reserve(struct pt_bridge *bridge, int64_t bytes, int messages)
{
    if (!pt_bridge_failed(bridge) && bytes > bridge->staging_bytes)
        grow_staging(bridge, bytes, &bridge->failure);
    if (!pt_bridge_failed(bridge) && messages > bridge->message_capacity)
        grow_lists(bridge, messages, &bridge->failure);
    return !pt_bridge_failed(bridge);
}

bool pt_bridge_drain(struct pt_bridge *bridge)
{
    return !pt_bridge_failed(bridge) &&
           !bridge->own.backend->device->synchronize(bridge->own.device, &bridge->failure);
}

static void begin_request(struct pt_proxy *proxy)
{
    const struct pt_collective_api *api = proxy->backend->collective;
    const struct pt_proxy_request *request = &proxy->request;
    proxy->event = (struct pt_event){0};
    switch (request->action) {
    case PT_PROXY_CONNECT:
        api->connect(proxy->device, request->rendezvous, &proxy->failure);
        break;
    case PT_PROXY_JOIN:
        api->join(proxy->device, request->membership, request->group, &proxy->failure);
        break;
    case PT_PROXY_SUM:
        proxy->event = api->all_reduce(*request->group, request->stream, request->sum);
        break;
    case PT_PROXY_EXCHANGE:
        if (request->count > 0)
            proxy->event =
                api->exchange(*request->group, request->stream, request->messages, request->count);
        break;
    case PT_PROXY_DISCONNECT:
        api->disconnect(proxy->device);
        break;
    }
}

static void end_request(struct pt_proxy *proxy)
{
    if (proxy->event.id)
        proxy->backend->collective->wait(proxy->device, proxy->event);
    if (proxy->failure.status == PT_OK)
        proxy->backend->device->synchronize(proxy->device, &proxy->failure);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore)) /* a signal was handled */
        continue;
}

static void *serve(void *argument)
{
    struct pt_proxy *proxy = argument;
    for (await(&proxy->started); !proxy->closing; await(&proxy->started)) {
        begin_request(proxy);
        end_request(proxy);
        sem_post(&proxy->finished);
    }
    return NULL;
}

int pt_bridge_open_proxy(struct pt_bridge *bridge, struct pt_error *error)
{
    struct pt_proxy *proxy = &bridge->proxy;
    *proxy = (struct pt_proxy){.backend = bridge->own.host, .device = bridge->own.device};
    if (pt_bridge_on_host(bridge))
        return 0;
    if (proxy->backend->device->open(&bridge->own.local, &proxy->device, error))
        return -1;
    sem_init(&proxy->started, 0, 0);
    sem_init(&proxy->finished, 0, 0);
    int status = pthread_create(&proxy->thread, NULL, serve, proxy);
    if (status == 0)
        return 0;
    proxy->backend->device->close(proxy->device);
    return pt_fail(error, "cannot start the bridge's thread: %s; raise ulimit -u",
                   strerror(status));
}

void pt_bridge_close_proxy(struct pt_bridge *bridge)
{
    struct pt_proxy *proxy = &bridge->proxy;
    if (pt_bridge_on_host(bridge))
        return;
    proxy->closing = true;
    sem_post(&proxy->started);
    pthread_join(proxy->thread, NULL);
    sem_destroy(&proxy->started);
    sem_destroy(&proxy->finished);
    proxy->backend->device->close(proxy->device);
}

void pt_bridge_submit(struct pt_bridge *bridge, struct pt_proxy_request request)
{
    if (pt_bridge_failed(bridge))
        return;
    bridge->proxy.request = request;
    bridge->proxy.pending = true;
    if (pt_bridge_on_host(bridge))
        begin_request(&bridge->proxy);
    else
        sem_post(&bridge->proxy.started);
}

/* After a failure the peers may never answer, so a request is then left as it is. */
bool pt_bridge_complete(struct pt_bridge *bridge)
{
    if (bridge->proxy.pending && !pt_bridge_failed(bridge)) {
        if (pt_bridge_on_host(bridge))
            end_request(&bridge->proxy);
        else
            await(&bridge->proxy.finished);
        bridge->failure = bridge->proxy.failure;
        bridge->proxy.pending = false;
    }
    return !pt_bridge_failed(bridge);
}

void pt_bridge_download(struct pt_bridge *bridge, struct pt_tensor staged, struct pt_tensor from)
{
    bridge->own.backend->device->download(bridge->own.device, staged.data, from);
}

void pt_bridge_widen(struct pt_tensor staged, enum pt_dtype from)
{
    if (from != staged.type)
        pt_dtype_widen(from, staged.data, staged.cols);
}

void pt_bridge_upload(struct pt_bridge *bridge, struct pt_tensor to, struct pt_tensor staged)
{
    if (to.type != staged.type)
        pt_dtype_narrow(to.type, staged.data, staged.cols);
    bridge->own.backend->device->upload(bridge->own.device, to, staged.data);
}

/* An event's id is the own backend's latest on that stream, and below it the crossings since. */
enum { CROSSING_BITS = 24, CROSSINGS = (1 << CROSSING_BITS) - 1 };

struct pt_event pt_bridge_event(struct pt_bridge *bridge, struct pt_event own)
{
    if (own.id)
        own.id = bridge->latest[own.stream] = own.id << CROSSING_BITS;
    return own;
}

bool pt_bridge_settle(struct pt_bridge *bridge)
{
    struct pt_bridge_crossing crossing = bridge->crossing;
    bridge->crossing.deliver = NULL;
    if (crossing.deliver && pt_bridge_complete(bridge))
        crossing.deliver(&crossing);
    return !pt_bridge_failed(bridge);
}

void pt_bridge_wait(struct pt_bridge *bridge, struct pt_event event)
{
    struct pt_event unfinished = bridge->crossing.event;
    if (event.stream == unfinished.stream && event.id >= unfinished.id)
        pt_bridge_settle(bridge);
    event.id >>= CROSSING_BITS;
    if (event.id)
        bridge->own.backend->collective->wait(bridge->own.device, event);
}

/* A backend's members wait at different times, so nothing may overtake the collective that spreads.
 */
bool pt_bridge_make_way(struct pt_bridge *bridge, enum pt_stream stream)
{
    if (bridge->crossing.spreads || bridge->crossing.event.stream == stream)
        pt_bridge_settle(bridge);
    return !pt_bridge_failed(bridge);
}

bool pt_bridge_begin(struct pt_bridge *bridge, enum pt_stream stream)
{
    if (!pt_bridge_settle(bridge))
        return false;
    pt_bridge_wait(bridge, (struct pt_event){stream, bridge->latest[stream]});
    return true;
}

struct pt_event pt_bridge_end(struct pt_bridge *bridge, struct pt_bridge_crossing crossing)
{
    uint64_t *latest = &bridge->latest[crossing.event.stream];
    /* With the count at its limit, crossings share an event, and a wait may take too long. */
    *latest += (*latest & CROSSINGS) != CROSSINGS;
    crossing.event.id = *latest;
    bridge->crossing = crossing;
    if (crossing.event.stream == PT_STREAM_COMPUTE)
        pt_bridge_settle(bridge);
    return crossing.event;
}
