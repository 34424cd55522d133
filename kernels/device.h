/*
 * A backend's device: its memory, and the one compute stream that runs its operations in order.
 *
 * Operations may run after their call returns, so they return nothing. The first failure sticks
 * to the device, turns later work into no-ops, and is reported by the next synchronize().
 */
#ifndef PENTAD_KERNELS_DEVICE_H
#define PENTAD_KERNELS_DEVICE_H

#include "common/error.h"
#include "kernels/tensor.h"

struct pt_device; /* each backend defines its own */

/* A module's device starts with this pointer, and leaves it to a backend that wraps the module. */
static inline void **pt_device_wrapper(struct pt_device *device)
{
    return (void **)device;
}

struct pt_device_options {
    int local_rank; /* picks the GPU among those visible */
    int local_size; /* ranks on this node, which may have to share its cores */
};

struct pt_device_info {
    char name[128];     /* for people: "NVIDIA H100 80GB HBM3" */
    int64_t free_bytes; /* what allocate() can still hand out, as far as is known */
    unsigned recipes;   /* the narrow types that it computes in */
};

struct pt_device_api {
    /* Also allocates all the workspace that any operation will need, whatever its shapes. */
    int (*open)(const struct pt_device_options *options, struct pt_device **device,
                struct pt_error *error);
    void (*close)(struct pt_device *device);
    void (*describe)(struct pt_device *device, struct pt_device_info *info);

    /* Uninitialised, and aligned to 256 bytes. Never called inside a training step. */
    int (*allocate)(struct pt_device *device, int64_t bytes, void **data, struct pt_error *error);
    void (*release)(struct pt_device *device, void *data);

    /* Both or neither: host memory that copies reach faster than malloc()'s, as it is pinned. */
    int (*allocate_host)(struct pt_device *device, int64_t bytes, void **host, struct pt_error *);
    void (*release_host)(struct pt_device *device, void *host);

    /*
     * Both copy a dense tensor in stream order. upload() is done with `host` when it returns; but
     * with memory from allocate_host(), which it does not stage, only by the next synchronize().
     */
    void (*upload)(struct pt_device *device, struct pt_tensor to, const void *host);
    /* `host` holds the result after the next synchronize(), and must live until then. */
    void (*download)(struct pt_device *device, void *host, struct pt_tensor from);

    /* Waits for the compute stream. Reports the first failure of any operation or collective. */
    int (*synchronize)(struct pt_device *device, struct pt_error *error);

    /*
     * All four or none: without them, an operation is over when its call returns. A timing event
     * notes the time at which the compute stream gets to it. They are numbered from 0, last as long
     * as the device, and may be recorded again.
     */
    int (*open_timing_events)(struct pt_device *device, int count, struct pt_error *error);
    void (*record_timing_event)(struct pt_device *device, int number);
    /* It does not wait, and alone of all calls it may be made from any thread. */
    bool (*query_timing_event)(struct pt_device *device, int number);
    /* Between two that have been reached. */
    double (*elapsed_seconds)(struct pt_device *device, int from, int to);

    /*
     * Both or neither. They bracket the calls between them for a profiler, and may nest. `name` is
     * a literal, and `number` is negative if there is none.
     */
    void (*begin_range)(struct pt_device *device, const char *name, int number);
    void (*end_range)(struct pt_device *device);
};

#endif
