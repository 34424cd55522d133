/* Reasons to save and stop before the last step: a signal, or the job's time limit. */
#ifndef PENTAD_WORKER_TRAIN_STOP_H
#define PENTAD_WORKER_TRAIN_STOP_H

#include <stdbool.h>

#include "common/error.h"

/*
 * From now on, the signals of common/signals.h ask for a stop and end nothing, unless they are
 * ignored. A repeated Ctrl-C still ends the process.
 */
void pt_stop_catch_signals(void);

/* On every rank, just before the first step. Until then, SIGINT and SIGQUIT end the process. */
void pt_stop_begin_steps(void);

/* The signal that has asked for a stop, in words, or NULL. For long work before the steps. */
const char *pt_stop_signal(void);

/* Zeroed, it heeds signals alone. Times are pt_now()'s. */
struct pt_stop {
    /* The caller sets these two. */
    double margin; /* --stop-before; negative if not given */
    void (*tell)(const struct pt_error *note);

    struct pt_time_limit *limit;
    double began, last_asked, longest_step;
    bool told; /* that the margin is too long */
};

/* On one rank, just before the first step. */
int pt_stop_watch_limit(struct pt_stop *stop, struct pt_error *error);

/*
 * Why this rank wants the step that is ending to be the last, or NULL. Call it once in each step.
 * It never blocks.
 */
const char *pt_stop_reason(struct pt_stop *stop, double longest_save);

/* The latest time at which the last step should end, for a job that ends at `end`. */
double pt_stop_latest(const struct pt_stop *stop, double end, double longest_save);

/* Reads squeue's time left: [[DAYS-]HOURS:]MINUTES:SECONDS, UNLIMITED, or INVALID once it is up. */
bool pt_time_left_parse(const char *text, double *seconds);

#endif
