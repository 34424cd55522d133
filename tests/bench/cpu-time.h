/* For benchmarks that are to mean something on a busy machine. */
#ifndef PENTAD_TESTS_BENCH_CPU_TIME_H
#define PENTAD_TESTS_BENCH_CPU_TIME_H

#include <time.h>

static inline double cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

#endif
