/* The one parallel loop that every operation runs through. */
#ifndef PENTAD_KERNELS_CPU_THREADS_H
#define PENTAD_KERNELS_CPU_THREADS_H

#include "kernels/cpu/device.h"

/* The threads worth waking for `work`, counted in elements of a simple loop. */
int pt_cpu_team(const struct pt_device *device, int64_t work);

/* The body of a loop, once for each instruction set. */
typedef void (*pt_loop[PT_ISA_COUNT])(const void *operation, int64_t item);

#define PT_LOOP_VARIANT(body, isa, bytes, attributes)                                              \
    __attribute__((attributes)) static void body##_##isa(const void *operation, int64_t item)      \
    {                                                                                              \
        body(operation, item);                                                                     \
    }

/* Defines the pt_loop `name`, as a function with these two parameters. Its body follows. */
#define PT_LOOP(name, operation, item)                                                             \
    PT_INLINE void name##_body(operation, item);                                                   \
    PT_EACH_ISA(PT_LOOP_VARIANT, name##_body)                                                      \
    static const pt_loop name = {PT_EACH_ISA(PT_VARIANT_ENTRY, name##_body)};                      \
    PT_INLINE void name##_body(operation, item)

/*
 * Calls body(operation, item) for `count` items of `cost` work each, unless the device has failed.
 * No two items may write the same element, so a result never depends on which thread ran what.
 * On x86 the body takes subnormal numbers as 0.
 */
void pt_cpu_for(struct pt_device *device, int64_t count, int64_t cost, const pt_loop body,
                const void *operation);

#endif
