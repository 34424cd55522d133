/* Binding a task to its cores, for the launcher and the plugin alike. */
#ifndef PENTAD_COMMON_AFFINITY_H
#define PENTAD_COMMON_AFFINITY_H

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * As sched_setaffinity() for the caller. Slurm's --mem-bind has tied memory to the NUMA nodes of
 * the cores that the task had before, so such a policy gives way to "where the task runs".
 */
static inline int pt_bind_to_cpus(size_t size, const cpu_set_t *cpus)
{
    int mode;
    if (sched_setaffinity(0, size, cpus))
        return -1;
    if (syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL))
        return 0; /* a kernel without NUMA, or a container that forbids policies */
    mode &= ~MPOL_MODE_FLAGS;
    if (mode != MPOL_BIND && mode != MPOL_PREFERRED)
        return 0;
    return (int)syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0UL);
}

#endif
