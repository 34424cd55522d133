/* Time that never jumps. */
#ifndef PENTAD_COMMON_CLOCK_H
#define PENTAD_COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Seconds on the monotonic clock. */
static inline double pt_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline struct timespec pt_timespec(double seconds)
{
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)(1e9 * (seconds - (double)time.tv_sec));
    return time;
}

enum { PT_TICK_MS = 250 }; /* the longest sleep between two readings of a stopwatch */

/*
 * Counts the milliseconds for which its thread was running. So a job that Slurm suspends for an
 * hour does not wake to find that all its ranks have timed out. Starts zeroed.
 */
struct pt_stopwatch {
    int64_t elapsed, last_reading;
};

static inline int64_t pt_stopwatch_read(struct pt_stopwatch *watch)
{
    const int64_t longest_step = INT64_C(2) * PT_TICK_MS; /* more means that we were stopped */
    int64_t reading = (int64_t)(pt_now() * 1000), step = reading - watch->last_reading;
    if (watch->last_reading != 0)
        watch->elapsed += step < longest_step ? step : longest_step;
    watch->last_reading = reading;
    return watch->elapsed;
}

#endif
