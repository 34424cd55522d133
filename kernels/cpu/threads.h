/* How many threads a rank gets, and the one parallel loop that every operation runs through. */
#ifndef PENTAD_KERNELS_CPU_THREADS_H
#define PENTAD_KERNELS_CPU_THREADS_H

#include "kernels/cpu/device.h"

/* OMP_NUM_THREADS; else the CPUs that this rank is bound to, up to its share of the node's. */
int pt_cpu_count_threads(int local_size, int *threads, struct pt_error *error);

/* The threads worth waking for `work`, counted in elements of a simple loop. */
int pt_cpu_team(const struct pt_device *device, int64_t work);

/*
 * Calls body(operation, item) for `count` items of `cost` work each, unless the device has failed.
 * No two items may write the same element, so a result never depends on which thread ran what.
 */
void pt_cpu_for(struct pt_device *device, int64_t count, int64_t cost,
                void (*body)(const void *operation, int64_t item), const void *operation);

#endif
