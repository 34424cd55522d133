/* Seeded random choices. */
#ifndef PENTAD_TESTS_TOPOLOGY_DRAW_H
#define PENTAD_TESTS_TOPOLOGY_DRAW_H

#include "common/arithmetic.h"
#include "topology/layout/spec.h"

/* A number in [0, count), from a sequence that depends on the seed alone. */
static inline int draw(uint64_t *seed, int count)
{
    *seed = pt_mix64(*seed);
    return (int)((*seed >> 32) * (uint64_t)count >> 32);
}

static inline int draw_divisor(uint64_t *seed, int number)
{
    int divisor;
    do
        divisor = 1 + draw(seed, number);
    while (number % divisor);
    return divisor;
}

static inline void shuffle_order(uint64_t *seed, struct pt_spec *spec)
{
    for (int i = PT_AXIS_COUNT - 1; i > 0; i--) {
        int j = draw(seed, i + 1);
        enum pt_axis axis = spec->order[i];
        spec->order[i] = spec->order[j];
        spec->order[j] = axis;
    }
}

#endif
