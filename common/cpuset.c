#include "common/cpuset.h"

#include <ctype.h>
#include <errno.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/text.h"

int pt_cpuset_count(const struct pt_cpuset *set)
{
    int count = 0;
    for (int i = 0; i < PT_COUNT(set->words); i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

struct pt_cpuset pt_cpuset_and(const struct pt_cpuset *a, const struct pt_cpuset *b)
{
    struct pt_cpuset both;
    for (int i = 0; i < PT_COUNT(both.words); i++)
        both.words[i] = a->words[i] & b->words[i];
    return both;
}

const char *pt_cpuset_format(const struct pt_cpuset *set, char *text, size_t size)
{
    text[0] = '\0';
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++) {
        if (!pt_cpuset_has(set, cpu))
            continue;
        int first = cpu;
        while (cpu + 1 < PT_MAX_CPUS && pt_cpuset_has(set, cpu + 1))
            cpu++;
        pt_append(text, size, "%s%d", *text ? "," : "", first);
        if (cpu > first)
            pt_append(text, size, "-%d", cpu);
    }
    return text;
}

static bool read_cpu(const char **text, long *cpu)
{
    char *end;
    bool digit = isdigit((unsigned char)**text);
    *cpu = strtol(*text, &end, 10);
    *text = end;
    return digit && *cpu < PT_MAX_CPUS;
}

bool pt_cpuset_parse_list(const char *text, struct pt_cpuset *set)
{
    *set = (struct pt_cpuset){0};
    do {
        long first, last;
        if (!read_cpu(&text, &first))
            return false;
        last = first;
        if (*text == '-') {
            text++;
            if (!read_cpu(&text, &last) || last < first)
                return false;
        }
        for (; first <= last; first += 64 - first % 64)
            set->words[first / 64] |= UINT64_MAX >> (63 - pt_min(last - first, 63)) << first % 64;
    } while (*text++ == ',');
    return !text[-1];
}

bool pt_cpuset_parse_mask(const char *text, struct pt_cpuset *set)
{
    *set = (struct pt_cpuset){0};
    if (!strncasecmp(text, "0xf...f", 7))
        return true;
    int index = 0;
    for (const char *at = text; *at; at++)
        index += *at == ',';
    for (; index >= 0; index--) {
        char *end = (char *)text; /* hwloc leaves a word of zeros empty */
        uint64_t word = isxdigit((unsigned char)*text) ? strtoull(text, &end, 16) : 0;
        if (*end != (index ? ',' : '\0') || word > UINT32_MAX ||
            (word && index >= PT_MAX_CPUS / 32))
            return false;
        if (word)
            set->words[index / 2] |= word << index % 2 * 32;
        text = end + 1;
    }
    return true;
}

/* The kernel's mask is an array of longs with a bit for each CPU, as ours is. */
void pt_get_affinity(struct pt_cpuset *cpus)
{
    if (sched_getaffinity(0, sizeof cpus->words, (cpu_set_t *)cpus->words))
        *cpus = (struct pt_cpuset){0};
}

/*
 * Slurm's --mem-bind has tied memory to the NUMA nodes of the cores that the task had before, so
 * such a policy gives way to "where the task runs".
 */
static int release_memory(void)
{
    int mode;
    if (syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL))
        return 0; /* a kernel without NUMA, or a container that forbids policies */
    mode &= ~MPOL_MODE_FLAGS;
    if (mode != MPOL_BIND && mode != MPOL_PREFERRED)
        return 0;
    return (int)syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0UL);
}

int pt_set_affinity(const struct pt_cpuset *cpus, struct pt_error *error)
{
    if (pt_cpuset_count(cpus) &&
        (sched_setaffinity(0, sizeof cpus->words, (const cpu_set_t *)cpus->words) ||
         release_memory()))
        return pt_fail(error, "cannot bind the task to its cores: %s; add bind=none to the layout",
                       strerror(errno));
    return 0;
}
