/* Random operands on which a library and our own kernel are compared, without leaving the GPU. */
#ifndef PENTAD_KERNELS_GPU_SAMPLE_H
#define PENTAD_KERNELS_GPU_SAMPLE_H

#include "kernels/gpu/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Set the device, and zero the rest. Failures stick to the device. */
struct pt_gpu_samples {
    struct pt_device *device;
    void *allocations[24];
    int count;
    double error; /* the worst of pt_gpu_compare(), as a share of what it allowed */
};

/* Uninitialised, with the shape, stride and alignment of `like`; left out if that is. */
struct pt_tensor pt_gpu_blank(struct pt_gpu_samples *samples, struct pt_tensor like);

/* Likewise, with values from -spread to spread that follow from the seed. */
struct pt_tensor pt_gpu_sample(struct pt_gpu_samples *samples, struct pt_tensor like, float spread,
                               uint32_t seed);

/* Likewise, with values up to about 1, and scales that differ from block to block. */
struct pt_narrow pt_gpu_narrow_sample(struct pt_gpu_samples *samples, struct pt_narrow like,
                                      uint32_t seed);

/*
 * An element may be off by `tolerance` times the sum of its row's largest magnitude and the mean of
 * those of all rows. The second is for rows whose true values cancel. NaN is off by infinity.
 */
void pt_gpu_compare(struct pt_gpu_samples *samples, struct pt_tensor got, struct pt_tensor wanted,
                    double tolerance);

/*
 * After a library has disagreed, the comparison is repeated with our own kernel on both sides. That
 * gives the same bits every time, so any `error` then is the GPU's, and fails the device.
 */
void pt_gpu_require_repeatable(struct pt_device *device, double error);

void pt_gpu_samples_free(struct pt_gpu_samples *samples);

#ifdef __cplusplus
}
#endif

#endif
