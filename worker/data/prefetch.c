#include "worker/data/prefetch.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>

#include "common/rendezvous/system.h"

enum { NOTHING = -1 };

struct pt_prefetcher {
    struct pt_prefetch_task task;
    bool started;
    pthread_t thread;
    atomic_bool unwanted; /* the fill that is under way */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    int64_t wanted, ready;
    bool filling, closing;
    bool orphaned; /* nobody will join the thread, so it cleans up */
    int status;    /* of the item that is ready */
    struct pt_error failure;
};

static void destroy(struct pt_prefetcher *prefetcher)
{
    prefetcher->task.release(prefetcher->task.context);
    pthread_cond_destroy(&prefetcher->changed);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher);
}

/* Called with the lock, which it gives up meanwhile. */
static void fill_wanted(struct pt_prefetcher *prefetcher)
{
    int64_t number = prefetcher->wanted;
    prefetcher->filling = true;
    prefetcher->unwanted = false;
    pthread_mutex_unlock(&prefetcher->lock);
    int status = prefetcher->task.fill(prefetcher->task.context, number, &prefetcher->unwanted,
                                       &prefetcher->failure);
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->filling = false;
    prefetcher->status = status;
    prefetcher->ready = prefetcher->unwanted ? NOTHING : number;
    pthread_cond_broadcast(&prefetcher->changed);
}

static void *work(void *argument)
{
    struct pt_prefetcher *prefetcher = argument;
    /* So that waking this thread does not take the core from the one that computes. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->closing) {
        if (prefetcher->wanted == prefetcher->ready || prefetcher->filling)
            pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);
        else
            fill_wanted(prefetcher);
    }
    bool orphaned = prefetcher->orphaned;
    pthread_mutex_unlock(&prefetcher->lock);
    if (orphaned)
        destroy(prefetcher);
    return NULL;
}

int pt_prefetch_open(struct pt_prefetch_task task, struct pt_prefetcher **prefetcher,
                     struct pt_error *error)
{
    *prefetcher = malloc(sizeof **prefetcher);
    if (!*prefetcher) {
        task.release(task.context);
        return pt_out_of_memory(error);
    }
    **prefetcher = (struct pt_prefetcher){.task = task,
                                          .lock = PTHREAD_MUTEX_INITIALIZER,
                                          .changed = PTHREAD_COND_INITIALIZER,
                                          .wanted = NOTHING,
                                          .ready = NOTHING};
    return 0;
}

void pt_prefetch_close(struct pt_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    pthread_t thread = prefetcher->thread;
    pthread_mutex_lock(&prefetcher->lock);
    bool orphaned = prefetcher->orphaned = prefetcher->filling;
    prefetcher->closing = true;
    prefetcher->unwanted = true;
    pthread_cond_broadcast(&prefetcher->changed);
    pthread_mutex_unlock(&prefetcher->lock);
    if (orphaned) {
        pthread_detach(thread);
        return;
    }
    if (prefetcher->started)
        pthread_join(thread, NULL);
    destroy(prefetcher);
}

/* Called with the lock. */
static void want(struct pt_prefetcher *prefetcher, int64_t number)
{
    if (prefetcher->wanted == number)
        return;
    prefetcher->wanted = number;
    prefetcher->ready = NOTHING;
    prefetcher->unwanted = true;
    pthread_cond_broadcast(&prefetcher->changed);
}

int pt_prefetch_ask(struct pt_prefetcher *prefetcher, int64_t number, struct pt_error *error)
{
    if (!prefetcher->started && pt_thread_start(&prefetcher->thread, work, prefetcher, error))
        return -1;
    prefetcher->started = true;
    pthread_mutex_lock(&prefetcher->lock);
    want(prefetcher, number);
    pthread_mutex_unlock(&prefetcher->lock);
    return 0;
}

/* What the thread has not begun is made here, since on a busy core its turn may be far off. */
int pt_prefetch_get(struct pt_prefetcher *prefetcher, int64_t number, struct pt_error *error)
{
    pthread_mutex_lock(&prefetcher->lock);
    want(prefetcher, number);
    while (prefetcher->ready != number) {
        if (prefetcher->filling)
            pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);
        else
            fill_wanted(prefetcher);
    }
    int status = prefetcher->status;
    if (status)
        *error = prefetcher->failure;
    pthread_mutex_unlock(&prefetcher->lock);
    return status;
}
