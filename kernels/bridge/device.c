/* The bridge's device: the own backend's, but for the failures and the memory that it adds. */
#include <stdlib.h>

#include "kernels/bridge/state.h"

#define OWN_API(device_) (pt_bridge_of(device_)->own.backend->device)
#define PASS_ON(device_, member, ...)                                                              \
    OWN_API(device_)->member(pt_bridge_of(device_)->own.device, __VA_ARGS__)

static void close_device(struct pt_device *device)
{
    struct pt_bridge *bridge = pt_bridge_of(device);
    if (bridge->on_errand) /* a failure left it waiting, perhaps for ever, with all this memory */
        return;
    pt_courier_close(bridge->courier);
    pt_bridge_free_groups(bridge);
    pt_bridge_release_staging(bridge);
    PASS_ON(device, release, bridge->scratch);
    OWN_API(device)->close(bridge->own.device);
    free(bridge->asked);
    free(bridge);
}

static int synchronize(struct pt_device *device, struct pt_error *error)
{
    struct pt_bridge *bridge = pt_bridge_of(device);
    if (pt_bridge_make_way(bridge, PT_STREAM_COMPUTE) && pt_bridge_drain(bridge))
        return 0;
    *error = bridge->failure;
    return -1;
}

static void describe(struct pt_device *device, struct pt_device_info *info)
{
    PASS_ON(device, describe, info);
}

static int allocate(struct pt_device *device, int64_t bytes, void **data, struct pt_error *error)
{
    return PASS_ON(device, allocate, bytes, data, error);
}

static void release(struct pt_device *device, void *data)
{
    PASS_ON(device, release, data);
}

static int allocate_host(struct pt_device *device, int64_t bytes, void **host,
                         struct pt_error *error)
{
    return PASS_ON(device, allocate_host, bytes, host, error);
}

static void release_host(struct pt_device *device, void *host)
{
    PASS_ON(device, release_host, host);
}

static void upload(struct pt_device *device, struct pt_tensor to, const void *host)
{
    PASS_ON(device, upload, to, host);
}

static void download(struct pt_device *device, void *host, struct pt_tensor from)
{
    PASS_ON(device, download, host, from);
}

static int open_stamps(struct pt_device *device, int count, struct pt_error *error)
{
    return PASS_ON(device, open_stamps, count, error);
}

static void stamp(struct pt_device *device, int number)
{
    PASS_ON(device, stamp, number);
}

static bool stamp_reached(struct pt_device *device, int number)
{
    return PASS_ON(device, stamp_reached, number);
}

static double stamp_seconds(struct pt_device *device, int from, int to)
{
    return PASS_ON(device, stamp_seconds, from, to);
}

static void begin_range(struct pt_device *device, const char *name, int number)
{
    PASS_ON(device, begin_range, name, number);
}

static void end_range(struct pt_device *device)
{
    OWN_API(device)->end_range(pt_bridge_of(device)->own.device);
}

static struct pt_device_api api_over(const struct pt_device_api *own)
{
    return (struct pt_device_api){
        .close = close_device,
        .describe = describe,
        .allocate = allocate,
        .release = release,
        .allocate_host = own->allocate_host ? allocate_host : NULL,
        .release_host = own->release_host ? release_host : NULL,
        .upload = upload,
        .download = download,
        .synchronize = synchronize,
        .open_stamps = own->open_stamps ? open_stamps : NULL,
        .stamp = own->stamp ? stamp : NULL,
        .stamp_reached = own->stamp_reached ? stamp_reached : NULL,
        .stamp_seconds = own->stamp_seconds ? stamp_seconds : NULL,
        .begin_range = own->begin_range ? begin_range : NULL,
        .end_range = own->end_range ? end_range : NULL,
    };
}

int pt_bridge_open(const struct pt_bridge_options *options, const struct pt_backend **backend,
                   struct pt_device **device, struct pt_error *error)
{
    const struct pt_device_api *own = options->backend->device;
    struct pt_bridge *bridge = malloc(sizeof *bridge);
    if (!bridge)
        return pt_out_of_memory(error);
    *bridge =
        (struct pt_bridge){.own = *options, .face = *options->backend, .device_api = api_over(own)};
    if (pt_courier_open(options, &bridge->courier, error) ||
        own->allocate(options->device, pt_bridge_scratch_bytes(options), &bridge->scratch, error)) {
        pt_courier_close(bridge->courier);
        free(bridge);
        return -1;
    }
    bridge->face.device = &bridge->device_api;
    bridge->face.compute = &pt_bridge_compute_api;
    bridge->face.library = options->backend->library ? &pt_bridge_library_api : NULL;
    bridge->face.collective = &pt_bridge_collective_api;
    *backend = &bridge->face;
    *device = (struct pt_device *)bridge;
    return 0;
}
