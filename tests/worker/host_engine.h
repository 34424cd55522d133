/* An engine that can only upload, and whose device memory is the host's. */
#ifndef PENTAD_TESTS_WORKER_HOST_ENGINE_H
#define PENTAD_TESTS_WORKER_HOST_ENGINE_H

#include <string.h>

#include "worker/parallel/engine.h"

static inline void host_upload(struct pt_device *device, struct pt_tensor to, const void *host)
{
    (void)device;
    memcpy(to.data, host, (size_t)pt_tensor_bytes(to));
}

static inline const struct pt_engine *host_engine(void)
{
    static const struct pt_device_api device = {.upload = host_upload};
    static const struct pt_backend backend = {.device = &device};
    static const struct pt_engine engine = {.backend = &backend};
    return &engine;
}

#endif
