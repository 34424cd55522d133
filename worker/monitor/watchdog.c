#include "worker/monitor/watchdog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/rendezvous/system.h"

enum {
    PAUSE_NS = 100 * 1000 * 1000,
    LEAST_BYTES = 4096, /* in one pause: more than this thread and idle libraries read */
};

_Static_assert(sizeof(struct pt_trail) <= PT_HEARTBEAT_MAX_REPORT,
               "a trail must fit in a heartbeat");

/* All that the process has read and written, as the kernel counts it; 0 if it does not. */
static int64_t bytes_moved(int counters)
{
    char text[64] = ""; /* it starts "rchar: N\nwchar: N\n" */
    int64_t total = 0;
    if (counters < 0 || pread(counters, text, sizeof text - 1, 0) < 0)
        return 0;
    for (const char *at = text; (at = strstr(at, "char:")); at++)
        total += strtoll(at + strlen("char:"), NULL, 10);
    return total;
}

static bool pause_unless_stopped(struct pt_watch *watch)
{
    const long second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PAUSE_NS) / second;
    until.tv_nsec = (until.tv_nsec + PAUSE_NS) % second;
    return sem_timedwait(&watch->stop, &until) != 0;
}

/* A load or a save may take any time, for as long as its files move. */
static void *run(void *argument)
{
    struct pt_watch *watch = argument;
    int counters = open("/proc/self/io", O_RDONLY | O_CLOEXEC);
    int64_t bytes = 0;
    uint32_t transfers = 0;
    for (bool last = false;; last = !pause_unless_stopped(watch)) {
        int64_t before = bytes;
        bytes = bytes_moved(counters);
        transfers += bytes - before >= LEAST_BYTES;

        struct pt_trail trail;
        struct pt_heartbeat heartbeat = {.size = sizeof trail};
        heartbeat.progress = pt_tracker_locate(watch->tracker, &trail) + transfers;
        memcpy(heartbeat.report, &trail, sizeof trail);
        heartbeat.patience = watch->patience;
        pt_store_heartbeat(watch->store, &heartbeat);
        if (last)
            break;
    }
    if (counters >= 0)
        close(counters);
    return NULL;
}

int pt_watch_start(struct pt_watch *watch, struct pt_error *error)
{
    sem_init(&watch->stop, 0, 0);
    return pt_thread_start(&watch->thread, run, watch, error);
}

void pt_watch_stop(struct pt_watch *watch)
{
    sem_post(&watch->stop);
    pthread_join(watch->thread, NULL);
    sem_destroy(&watch->stop);
}
