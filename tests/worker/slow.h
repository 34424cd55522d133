/* What the two ways to hinder a rank share. */
#ifndef PENTAD_TESTS_WORKER_SLOW_H
#define PENTAD_TESTS_WORKER_SLOW_H

#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Sleeps for as many milliseconds as the variable says, if it is set; for ever, if it says -1. */
static inline void slow_down(const char *variable)
{
    const char *milliseconds = getenv(variable), *cue = getenv("SLOW_AFTER");
    struct stat status;
    if (milliseconds && (!cue || (!stat(cue, &status) && status.st_size > 0)))
        poll(NULL, 0, (int)strtol(milliseconds, NULL, 10));
}

#endif
