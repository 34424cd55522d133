#include "worker/parallel/engine.h"

#include <stdlib.h>
#include <string.h>

#include "worker/train/default_backend.h"

int pt_engine_open(struct pt_engine *engine, const char *name,
                   const struct pt_device_options *options, struct pt_error *error)
{
    *engine = (struct pt_engine){.name = name};
    if ((!name && pt_default_backend("", &engine->name, error)) ||
        pt_backend_load(engine->name, &engine->backend, error))
        return -1;
    engine->ops = engine->backend->compute;
    return engine->backend->device->open(options, &engine->device, error);
}

static int refuse_without_mpi(const char *name, int world, struct pt_error *error)
{
    return pt_refuse(error,
                     "the %s backend was built without MPI, and cannot run on %d ranks; "
                     "use one rank, or rebuild pentad --with-mpi",
                     name, world);
}

static int load_host(const struct pt_backend **host, int world, struct pt_error *error)
{
    int status = pt_backend_load("cpu", host, error);
    if (status == 0 && !(*host)->collective)
        status = refuse_without_mpi("cpu", world, error);
    if (status)
        pt_error_prefix(error, "ranks with different backends meet through the cpu one");
    return status;
}

int pt_engine_meet(struct pt_engine *engine, const struct pt_options *options,
                   const struct pt_device_options *local, const struct pt_rendezvous *rendezvous,
                   struct pt_error *error)
{
    struct pt_kinds *kinds = &engine->kinds;
    if (pt_kinds_meet(kinds, engine->name, engine->backend, options, rendezvous, error))
        return -1;
    if (kinds->count == 1)
        return 0;
    if (!engine->backend->collective)
        return refuse_without_mpi(engine->name, rendezvous->world, error);
    struct pt_bridge_options bridge = {
        .backend = engine->backend,
        .device = engine->device,
        .local = *local,
        .rank = rendezvous->rank,
        .world = rendezvous->world,
        .kind_of = kinds->by_rank,
    };
    for (int i = 0; i < kinds->count; i++)
        bridge.types[i] = kinds->of[i].type;
    if (load_host(&bridge.host, rendezvous->world, error) ||
        pt_bridge_open(&bridge, &engine->backend, &engine->device, error))
        return -1;
    engine->ops = engine->backend->compute;
    return 0;
}

int pt_engine_connect(struct pt_engine *engine, const struct pt_rendezvous *rendezvous,
                      struct pt_error *error)
{
    if (rendezvous->world == 1)
        return 0;
    if (!engine->backend->collective)
        return refuse_without_mpi(engine->name, rendezvous->world, error);
    if (engine->backend->collective->connect(engine->device, rendezvous, error))
        return -1;
    engine->connected = true;
    return 0;
}

void pt_engine_disconnect(struct pt_engine *engine)
{
    if (engine->connected)
        engine->backend->collective->disconnect(engine->device);
    engine->connected = false;
}

void pt_engine_close(struct pt_engine *engine)
{
    pt_engine_disconnect(engine);
    engine->backend->device->close(engine->device);
    pt_kinds_free(&engine->kinds);
}

int pt_engine_allocate(const struct pt_engine *engine, enum pt_dtype type, int64_t count,
                       struct pt_tensor *tensor, struct pt_error *error)
{
    *tensor = pt_tensor_at(NULL, type, 1, count);
    return engine->backend->device->allocate(engine->device, pt_tensor_bytes(*tensor),
                                             &tensor->data, error);
}

void pt_engine_release(const struct pt_engine *engine, struct pt_tensor tensor)
{
    if (tensor.data)
        engine->backend->device->release(engine->device, tensor.data);
}

int pt_engine_allocate_host(const struct pt_engine *engine, int64_t bytes, void **host,
                            struct pt_error *error)
{
    if (engine->backend->device->allocate_host)
        return engine->backend->device->allocate_host(engine->device, bytes, host, error);
    *host = malloc(bytes);
    if (!*host)
        return pt_out_of_memory(error);
    memset(*host, 1, bytes); /* not 0, or the compiler would make a lazy calloc() of the two */
    return 0;
}

void pt_engine_release_host(const struct pt_engine *engine, void *host)
{
    if (host && engine->backend->device->release_host)
        engine->backend->device->release_host(engine->device, host);
    else
        free(host);
}

void pt_engine_begin(const struct pt_engine *engine, const char *name, int number)
{
    if (engine->backend->device->begin_range)
        engine->backend->device->begin_range(engine->device, name, number);
}

void pt_engine_end(const struct pt_engine *engine)
{
    if (engine->backend->device->end_range)
        engine->backend->device->end_range(engine->device);
}

void pt_engine_upload(const struct pt_engine *engine, struct pt_tensor to, const void *host)
{
    engine->backend->device->upload(engine->device, to, host);
}

int pt_engine_fetch(const struct pt_engine *engine, void *host, struct pt_tensor from,
                    struct pt_error *error)
{
    engine->backend->device->download(engine->device, host, from);
    return engine->backend->device->synchronize(engine->device, error);
}
