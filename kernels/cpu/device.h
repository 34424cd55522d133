/* The host as a device. Its compute stream is the caller: an operation is over when it returns. */
#ifndef PENTAD_KERNELS_CPU_DEVICE_H
#define PENTAD_KERNELS_CPU_DEVICE_H

#include "kernels/collective.h"
#include "kernels/cpu/isa.h"

struct pt_device {
    void *wrapper; /* see pt_device_wrapper() */
    int threads;
    enum pt_isa isa;
    struct pt_error failure; /* the first; its status is PT_OK until then */

    /* Set between connect() and disconnect(). */
    struct pt_cpu_network *network;
    void (*progress)(struct pt_device *); /* lets the side streams move on, without waiting */
};

static inline bool pt_cpu_failed(const struct pt_device *device)
{
    return device->failure.status != PT_OK;
}

#define pt_cpu_fail(device, ...)                                                                   \
    (pt_cpu_failed(device) ? (void)0 : pt_error_set(&(device)->failure, PT_FAILED, __VA_ARGS__))

/* Returns 0, or -1 with the device's failure. */
static inline int pt_cpu_status(struct pt_device *device, struct pt_error *error)
{
    if (!pt_cpu_failed(device))
        return 0;
    *error = device->failure;
    return -1;
}

extern const struct pt_collective_api pt_cpu_collective_api;

#endif
