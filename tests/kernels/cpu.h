/* The cpu backend for tests: loaded as the worker loads it, but from the build directory. */
#ifndef PENTAD_TESTS_KERNELS_CPU_H
#define PENTAD_TESTS_KERNELS_CPU_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/backend.h"
#include "tests/common/unit.h"

#define assert_succeeds(call, error)                                                               \
    do {                                                                                           \
        if (call)                                                                                  \
            fail_msg("%s", (error).message);                                                       \
    } while (0)

static const char *const isa_names[] = {"portable", "avx2", "avx512"};

/* How many of them this processor has. */
static inline int isa_count(void)
{
#ifdef HAVE_X86_TARGETS
    if (__builtin_cpu_supports("fma") && __builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512f") ? 3 : 2;
#endif
    return 1;
}

static inline const struct pt_backend *load_cpu(void)
{
    const char *build = getenv("PENTAD_BUILDDIR");
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s/kernels/cpu/.libs", build ? build : ".");
    setenv("PENTAD_BACKEND_PATH", directory, 1);
    const struct pt_backend *cpu = NULL;
    struct pt_error error;
    if (pt_backend_load("cpu", &cpu, &error)) {
        printf("Bail out! %s\n", error.message);
        exit(1);
    }
    return cpu;
}

static inline struct pt_device *open_cpu(const char *threads)
{
    struct pt_device *device = NULL;
    struct pt_error error;
    setenv("OMP_NUM_THREADS", threads, 1);
    assert_succeeds(
        load_cpu()->device->open(&(struct pt_device_options){.local_size = 1}, &device, &error),
        error);
    return device;
}

#endif
