#include "worker/tools/dry_run/recording.h"

#include <stdlib.h>

_Static_assert(sizeof(struct pt_op) == 48 && sizeof(struct pt_op_message) == 16,
               "operations are compared as bytes, and so must have no padding");

int pt_recording_open(struct pt_recording *recording, int world, struct pt_error *error)
{
    *recording =
        (struct pt_recording){.world = world, .scripts = calloc(world, sizeof(struct pt_script))};
    return recording->scripts ? 0 : pt_out_of_memory(error);
}

void pt_recording_free(struct pt_recording *recording)
{
    free(recording->scripts);
    pt_pool_free(&recording->ops);
    pt_pool_free(&recording->lists);
    pt_pool_free(&recording->groups);
}

const char *pt_stream_name(enum pt_stream stream)
{
    static const char *const names[PT_STREAM_COUNT] = {"compute", "tensor", "context", "pipeline",
                                                       "data"};
    return names[stream];
}
