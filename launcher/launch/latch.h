/* Waiting, with a deadline, for callbacks that come on another thread. */
#ifndef PENTAD_LAUNCHER_LAUNCH_LATCH_H
#define PENTAD_LAUNCHER_LAUNCH_LATCH_H

#include <pthread.h>
#include <stdbool.h>

struct pt_latch {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int pending;
};

void pt_latch_init(struct pt_latch *latch);
void pt_latch_destroy(struct pt_latch *latch);

void pt_latch_add(struct pt_latch *latch, int count);
void pt_latch_count_down(struct pt_latch *latch);

/* True once nothing is pending; false if `seconds` pass first. */
bool pt_latch_wait(struct pt_latch *latch, double seconds);

#endif
