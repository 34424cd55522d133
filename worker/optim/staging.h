/* Moving part of a bucket between the device and the host, as pieces of canonical tensors. */
#ifndef PENTAD_WORKER_OPTIM_STAGING_H
#define PENTAD_WORKER_OPTIM_STAGING_H

#include "model/parameters.h"
#include "worker/parallel/engine.h"

struct pt_staging {
    const struct pt_engine *engine;
    const struct pt_parameters *parameters;
    const struct pt_bucket *bucket;
    struct pt_extent extent; /* of the flat array, inside the bucket */
    struct pt_tensor tensor; /* [1, extent.count]: where the device keeps it; fp32 to download */
    /* Called for each piece, whose `values` lie row by row with no gaps. */
    int (*visit)(void *context, const struct pt_segment *piece, float *values, struct pt_error *);
    void *context;
};

/* To the device: `visit` supplies the values, and padding becomes zero. */
int pt_staging_upload(const struct pt_staging *staging, struct pt_error *error);
/* From the device: `visit` is handed the values. */
int pt_staging_download(const struct pt_staging *staging, struct pt_error *error);

#endif
