/* The loops over one row that several operations share, written for the compiler to vectorise. */
#ifndef PENTAD_KERNELS_CPU_VECTOR_H
#define PENTAD_KERNELS_CPU_VECTOR_H

#include <math.h>
#include <string.h>

#include "kernels/cpu/isa.h"
#include "kernels/tensor.h"

/* Sums down the rows take this many columns at a time, and keep their totals on the stack. */
enum { PT_STRIP = 128 };

/* Running results along a row: several vectors of them, so that none waits for the one before. */
enum { PT_LANES = 64 };

PT_INLINE float *pt_row(struct pt_tensor tensor, int64_t row)
{
    return (float *)tensor.data + row * tensor.stride;
}

PT_INLINE int32_t *pt_int_row(struct pt_tensor tensor, int64_t row)
{
    return (int32_t *)tensor.data + row * tensor.stride;
}

/*
 * e^x within 2 ulp, with no branch or call. It is 0 below -86, infinite where expf() is, and NaN
 * for NaN. With x = n ln 2 + r and |r| <= ln 2 / 2, it is 2^n times the Taylor series of e^r.
 */
PT_INLINE float pt_exp(float x)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    const float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F; /* n * ln2_high is exact */
    float bounded = x > 89 ? 89 : x;
    float shifted = bounded * (float)M_LOG2E + rounder;
    float n = shifted - rounder;
    float r = bounded - n * ln2_high - n * ln2_low;
    float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));

    /* 2^(n - 1), since n reaches 128 while e^x is still finite. */
    uint32_t bits;
    float half_scale;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 126) << 23;
    memcpy(&half_scale, &bits, sizeof bits);
    return x < -86 ? 0 : series * 2 * half_scale;
}

PT_INLINE float pt_sigmoid(float x)
{
    return 1 / (1 + pt_exp(-x));
}

/* NaN in x is passed over: it resurfaces in the exponentials. */
PT_INLINE void pt_keep_larger(float *largest, const float *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        largest[i] = x[i] > largest[i] ? x[i] : largest[i];
}

/* Likewise. It is -infinity if there is nothing else. */
PT_INLINE float pt_largest(const float *x, int64_t count)
{
    float lanes[PT_LANES];
    for (int i = 0; i < PT_LANES; i++)
        lanes[i] = -INFINITY;
    int64_t whole = count - count % PT_LANES;
    for (int64_t first = 0; first < whole; first += PT_LANES)
        pt_keep_larger(lanes, x + first, PT_LANES);
    pt_keep_larger(lanes, x + whole, count - whole);
    for (int half = PT_LANES / 2; half > 0; half /= 2)
        pt_keep_larger(lanes, lanes + half, half);
    return lanes[0];
}

/* What to subtract before exponentials: the largest, unless -infinity would then become NaN. */
PT_INLINE float pt_shift_for(float largest)
{
    return largest == -INFINITY ? 0 : largest;
}

/* Replaces x by e^(x - shift), and returns the sum. */
PT_INLINE double pt_exponentiate(float *x, int64_t count, float shift)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        x[i] = pt_exp(x[i] - shift);
        sum += x[i];
    }
    return sum;
}

PT_INLINE double pt_total(const float *x, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += x[i];
    return sum;
}

PT_INLINE double pt_dot(const float *a, const float *b, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

/* `out` may be x. */
PT_INLINE void pt_scale_row(float *out, const float *x, float factor, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] = factor * x[i];
}

PT_INLINE void pt_multiply(float *out, const float *factors, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] *= factors[i];
}

PT_INLINE void pt_add_scaled(float *out, const float *x, float factor, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] += factor * x[i];
}

PT_INLINE void pt_clear(float *out, int64_t count)
{
    memset(out, 0, (size_t)count * sizeof *out);
}

/* Adds a row to a strip's running totals. */
PT_INLINE void pt_strip_add(double *totals, const float *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        totals[i] += x[i];
}

/* Adds the finished totals to `out`. */
PT_INLINE void pt_strip_finish(float *out, const double *totals, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)(out[i] + totals[i]);
}

#endif
