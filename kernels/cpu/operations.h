/* The entries of pt_compute_api, whose meanings are in kernels/compute.h. Every real is fp32. */
#ifndef PENTAD_KERNELS_CPU_OPERATIONS_H
#define PENTAD_KERNELS_CPU_OPERATIONS_H

#include "kernels/compute.h"

#define PT_CPU_PROTOTYPE(name, ...) pt_##name##_fn pt_cpu_##name;
PT_OPERATIONS(PT_CPU_PROTOTYPE, PT_CPU_PROTOTYPE)

#endif
