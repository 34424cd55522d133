/* The operations of kernels/compute.h, in fp32, and the loops that all of them are written with. */
#ifndef PENTAD_KERNELS_CPU_OPERATIONS_H
#define PENTAD_KERNELS_CPU_OPERATIONS_H

#include "common/arithmetic.h"
#include "kernels/compute.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector.h"

#define PT_CPU_PROTOTYPE(name, ...) pt_##name##_fn pt_cpu_##name;
PT_OPERATIONS(PT_CPU_PROTOTYPE, PT_CPU_PROTOTYPE)

/* For operands in the cache, on the calling thread alone. No bias, and b is not transposed. */
void pt_cpu_small_matmul(enum pt_isa isa, const struct pt_matmul *op);

#endif
