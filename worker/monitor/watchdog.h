/* The thread that takes a rank's heartbeat, since the main thread may be the one that is stuck. */
#ifndef PENTAD_WORKER_MONITOR_WATCHDOG_H
#define PENTAD_WORKER_MONITOR_WATCHDOG_H

#include <pthread.h>
#include <semaphore.h>

#include "common/rendezvous/store.h"
#include "worker/parallel/tracker.h"

struct pt_watchdog {
    /* The caller sets these. */
    struct pt_tracker *tracker;
    struct pt_store *store;
    _Atomic uint32_t patience; /* see pt_heartbeat; it may be changed at any time */

    pthread_t thread;
    sem_t stop;
};

int pt_watchdog_start(struct pt_watchdog *watchdog, struct pt_error *error);
/* It takes one more heartbeat, by which the job goes until it ends. */
void pt_watchdog_stop(struct pt_watchdog *watchdog);

#endif
