#include "launcher/launch/latch.h"

#include <time.h>

#include "launcher/process.h"

void pt_latch_init(struct pt_latch *latch)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&latch->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&latch->lock, NULL);
    latch->pending = 0;
}

void pt_latch_destroy(struct pt_latch *latch)
{
    pthread_cond_destroy(&latch->changed);
    pthread_mutex_destroy(&latch->lock);
}

void pt_latch_add(struct pt_latch *latch, int count)
{
    pthread_mutex_lock(&latch->lock);
    latch->pending += count;
    pthread_cond_signal(&latch->changed);
    pthread_mutex_unlock(&latch->lock);
}

void pt_latch_count_down(struct pt_latch *latch)
{
    pt_latch_add(latch, -1);
}

bool pt_latch_wait(struct pt_latch *latch, double seconds)
{
    struct timespec deadline = pt_timespec(pt_now() + seconds);
    pthread_mutex_lock(&latch->lock);
    while (latch->pending > 0 && !pthread_cond_timedwait(&latch->changed, &latch->lock, &deadline))
        continue;
    bool open = latch->pending == 0;
    pthread_mutex_unlock(&latch->lock);
    return open;
}
