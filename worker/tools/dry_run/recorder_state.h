/* What the files of the recording backend share. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_RECORDER_STATE_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_RECORDER_STATE_H

#include "kernels/trace/tracer.h"
#include "worker/tools/dry_run/recorder.h"
#include "worker/tools/dry_run/routing.h"

struct pt_communicator {
    struct pt_device *device;
    const struct pt_members *members;
    int join, index;
    enum pt_usage usage;
    enum pt_stream stream; /* PT_STREAM_COUNT until it is first used */
};

struct pt_device {
    struct pt_observer observer;
    struct pt_observer *listener; /* may be NULL */
    struct pt_recording *recording;
    struct pt_script *script;
    int rank;
    struct pt_error failure; /* the first; its status is PT_OK if there is none */

    const struct pt_op **ops;
    int64_t capacity;
    enum pt_phase phases[PT_MAX_RANGE_DEPTH + 1]; /* outside all ranges, then in each open one */
    int depth;

    struct pt_allocation *allocations;
    uintptr_t next_address;
    int64_t allocated;
    bool stepping;
    struct pt_device_use use;
    struct pt_balanced_router router;

    struct pt_communicator communicators[PT_MAX_JOINS];
    uint64_t issued[PT_STREAM_COUNT], awaited[PT_STREAM_COUNT]; /* tickets */
    struct pt_op *exchange;                                     /* where one is put together */
    int exchange_room;                                          /* in messages */
    bool (*named)[2]; /* [world]: whether it receives from, and sends to, each member */
};

extern const struct pt_collective_api pt_recorder_collectives;

/* Appends an operation, with its messages if it is an exchange. */
void pt_recorder_add(struct pt_device *device, const struct pt_op *op);

/* Makes the first failure stick. The text follows "rank N ". */
void pt_recorder_fail(struct pt_device *device, const char *format, ...) PT_PRINTF(2, 3);

/* Likewise. */
void pt_recorder_out_of_memory(struct pt_device *device);

/* Yields the failure, if there is one. */
int pt_recorder_status(struct pt_device *device, struct pt_error *error);

#endif
