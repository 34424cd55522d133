#include "topology/node/cpuset.h"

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
