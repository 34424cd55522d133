/* Small integer helpers. */
#ifndef PENTAD_COMMON_ARITHMETIC_H
#define PENTAD_COMMON_ARITHMETIC_H

#include <stdint.h>

#define PT_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t pt_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t pt_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t pt_ceil_div(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t pt_round_up(int64_t value, int64_t multiple)
{
    return pt_ceil_div(value, multiple) * multiple;
}

static inline int pt_greatest_common_divisor(int a, int b)
{
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* SplitMix64's step: a bijection whose outputs for consecutive inputs pass as independent. */
static inline uint64_t pt_mix64(uint64_t x)
{
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* For qsort(), of doubles. */
static inline int pt_ascending(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Goes on from `hash`, which is 0 at the start. */
static inline uint64_t pt_hash_bytes(uint64_t hash, const void *data, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        hash = pt_mix64(hash ^ ((const unsigned char *)data)[i]);
    return hash;
}

#endif
