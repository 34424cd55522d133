/*
 * A backend that computes and sends nothing, and writes one rank's calls into a recording.
 *
 * It fails, as any backend may, on a call that breaks the rules of kernels/collective.h. Its
 * device addresses lead nowhere. Downloads give zeros, or balanced routing.
 */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_RECORDER_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_RECORDER_H

#include "kernels/backend.h"
#include "kernels/trace/tracer.h"
#include "worker/tools/dry_run/recording.h"

/* With the types, shapes and reserves of the backend "cuda" or "cpu". NULL for any other. */
const struct pt_backend *pt_recorder_backend(const char *name);

/* Stands in for the backend's open(). Its close() frees the device. */
int pt_recorder_open(struct pt_recording *recording, int rank, struct pt_device **device,
                     struct pt_error *error);

/* From now on, the listener is shown each operation too. */
void pt_recorder_listen(struct pt_device *device, struct pt_observer *listener);

/* After this, to allocate is a failure. */
void pt_recorder_begin_step(struct pt_device *device);

struct pt_device_use {
    int64_t communicator_bytes; /* what NCCL would take for the groups that were joined */
    int64_t peak_bytes;
    int64_t synchronizations; /* since the step began */
};

/* Stores the rank's script, or reports its first failure. */
int pt_recorder_finish(struct pt_device *device, struct pt_device_use *use, struct pt_error *error);

#endif
