/*
 * The backend $SLOW_BACKEND, but with each attention $SLOW_COMPUTE_MS longer, and each
 * reduce-scatter of a tensor group $SLOW_NETWORK_MS. $SLOW_AFTER is as in slow-files.c.
 */
#include "kernels/backend.h"

#include "tests/worker/slow.h"

/* The header's is constant, and this one is filled in on loading. */
__attribute__((visibility("default"))) struct pt_backend slow __asm__("pentad_backend");

static const struct pt_backend *real;
static struct pt_compute_api compute;
static struct pt_collective_api collective;

static void attention(struct pt_device *device, const struct pt_attention *op)
{
    slow_down("SLOW_COMPUTE_MS");
    real->compute->attention(device, op);
}

static struct pt_event reduce_scatter(struct pt_communicator *group, enum pt_stream stream,
                                      struct pt_tensor part, struct pt_tensor whole)
{
    if (stream == PT_STREAM_TENSOR)
        slow_down("SLOW_NETWORK_MS");
    return real->collective->reduce_scatter(group, stream, part, whole);
}

__attribute__((constructor)) static void wrap(void)
{
    struct pt_error error;
    const char *name = getenv("SLOW_BACKEND");
    if (pt_backend_load(name ? name : "cpu", &real, &error))
        abort();
    slow = *real;
    compute = *real->compute;
    compute.attention = attention;
    slow.compute = &compute;
    if (!real->collective)
        return;
    collective = *real->collective;
    collective.reduce_scatter = reduce_scatter;
    slow.collective = &collective;
}
