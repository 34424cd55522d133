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

_Static_assert(sizeof(struct pt_rank_progress) <= PT_HEARTBEAT_MAX_REPORT,
               "a progress must fit in a heartbeat");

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

static bool pause_unless_stopped(struct pt_watchdog *watchdog)
{
    const long second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PAUSE_NS) / second;
    until.tv_nsec = (until.tv_nsec + PAUSE_NS) % second;
    return sem_timedwait(&watchdog->stop, &until) != 0;
}

/* A load or a save may take any time, for as long as its files move. */
static void *run(void *argument)
{
    struct pt_watchdog *watchdog = argument;
    int counters = open("/proc/self/io", O_RDONLY | O_CLOEXEC);
    int64_t bytes = 0;
    uint32_t transfers = 0;
    for (bool last = false;; last = !pause_unless_stopped(watchdog)) {
        int64_t before = bytes;
        bytes = bytes_moved(counters);
        transfers += bytes - before >= LEAST_BYTES;

        struct pt_rank_progress progress;
        struct pt_heartbeat heartbeat = {.size = sizeof progress};
        heartbeat.progress = pt_tracker_locate(watchdog->tracker, &progress) + transfers;
        memcpy(heartbeat.report, &progress, sizeof progress);
        heartbeat.patience = watchdog->patience;
        pt_store_heartbeat(watchdog->store, &heartbeat);
        if (last)
            break;
    }
    if (counters >= 0)
        close(counters);
    return NULL;
}

int pt_watchdog_start(struct pt_watchdog *watchdog, struct pt_error *error)
{
    sem_init(&watchdog->stop, 0, 0);
    return pt_thread_start(&watchdog->thread, run, watchdog, error);
}

void pt_watchdog_stop(struct pt_watchdog *watchdog)
{
    sem_post(&watchdog->stop);
    pthread_join(watchdog->thread, NULL);
    sem_destroy(&watchdog->stop);
}
