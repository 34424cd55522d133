/* The thread that takes a rank's heartbeat, since the main thread may be the one that is stuck. */
#ifndef PENTAD_WORKER_MONITOR_WATCHDOG_H
#define PENTAD_WORKER_MONITOR_WATCHDOG_H

#include <pthread.h>
#include <semaphore.h>

#include "common/rendezvous/store.h"
#include "worker/monitor/tracker.h"

struct pt_watch {
    /* The caller sets these. */
    struct pt_tracker *tracker;
    struct pt_store *store;
    _Atomic uint32_t patience; /* see pt_heartbeat; it may be changed at any time */

    pthread_t thread;
    sem_t stop;
};

int pt_watch_start(struct pt_watch *watch, struct pt_error *error);
/* It takes one more heartbeat, by which the job goes until it ends. */
void pt_watch_stop(struct pt_watch *watch);

#endif
