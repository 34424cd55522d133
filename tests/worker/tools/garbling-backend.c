/* The cpu backend, but where $GARBLE is set, each all-gather spoils one element of its result. */
#include "kernels/backend.h"

#include <stdlib.h>

/* The header's is constant, and this one is filled in on loading. */
__attribute__((visibility("default"))) struct pt_backend garbling __asm__("pentad_backend");

static const struct pt_backend *real;
static struct pt_collective_api collective;
static float *result;

static struct pt_event all_gather(struct pt_communicator *group, enum pt_stream stream,
                                  struct pt_tensor whole, struct pt_tensor part)
{
    result = getenv("GARBLE") ? whole.data : NULL;
    return real->collective->all_gather(group, stream, whole, part);
}

static void wait_for(struct pt_device *device, struct pt_event event)
{
    real->collective->wait(device, event);
    if (result)
        *result += 1;
    result = NULL;
}

__attribute__((constructor)) static void wrap(void)
{
    struct pt_error error;
    if (pt_backend_load("cpu", &real, &error) || !real->collective)
        abort();
    collective = *real->collective;
    collective.all_gather = all_gather;
    collective.wait = wait_for;
    garbling = *real;
    garbling.collective = &collective;
}
