/* Sets of CPUs, numbered as the operating system does. */
#ifndef PENTAD_COMMON_CPUSET_H
#define PENTAD_COMMON_CPUSET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum { PT_MAX_CPUS = 2048 };

struct pt_cpuset {
    uint64_t words[PT_MAX_CPUS / 64];
};

/* `cpu` is in [0, PT_MAX_CPUS). */
static inline void pt_cpuset_add(struct pt_cpuset *set, int cpu)
{
    set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

static inline bool pt_cpuset_has(const struct pt_cpuset *set, int cpu)
{
    return set->words[cpu / 64] >> cpu % 64 & 1;
}

int pt_cpuset_count(const struct pt_cpuset *set);

struct pt_cpuset pt_cpuset_and(const struct pt_cpuset *a, const struct pt_cpuset *b);

/* Writes "0-3,8", cut off if need be, and returns `text`. */
const char *pt_cpuset_format(const struct pt_cpuset *set, char *text, size_t size);

/* The inverse. False if `text` is no such list, or names a CPU beyond the limit. */
bool pt_cpuset_parse_list(const char *text, struct pt_cpuset *set);

/*
 * Likewise for a mask as Linux and hwloc write it: words of 32 bits, highest first. An empty mask
 * and hwloc's endless one say nothing, and give the empty set.
 */
bool pt_cpuset_parse_mask(const char *text, struct pt_cpuset *set);

#define PT_CPU_MASK_EXAMPLE "a mask like 000000ff,ffff0000, of at most 2048 CPUs"

/* The CPUs that this process may run on; empty if that cannot be told. */
void pt_get_affinity(struct pt_cpuset *cpus);

/* Binds the caller to them, unless the set is empty. */
int pt_set_affinity(const struct pt_cpuset *cpus, struct pt_error *error);

#endif
