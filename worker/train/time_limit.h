/* When Slurm will end this job. A thread asks squeue, so a busy controller holds up no step. */
#ifndef PENTAD_WORKER_TRAIN_TIME_LIMIT_H
#define PENTAD_WORKER_TRAIN_TIME_LIMIT_H

#include <stdbool.h>

#include "common/error.h"

struct pt_time_limit;

/*
 * Once in a process; the watch lasts as long as that does. Gives NULL outside a Slurm job. `tell`
 * hears, from the thread, if the limit cannot be learnt.
 */
int pt_time_limit_watch(struct pt_time_limit **limit, void (*tell)(const struct pt_error *note),
                        struct pt_error *error);

/* On pt_now()'s clock. Infinite if there is no limit, or none is known yet. */
double pt_time_limit_end(const struct pt_time_limit *limit);

/* Has squeue asked more often as `time` nears, so that a late extension is noticed. */
void pt_time_limit_recheck_by(struct pt_time_limit *limit, double time);

/* Reads squeue's time left: [[DAYS-]HOURS:]MINUTES:SECONDS, UNLIMITED, or INVALID once it is up. */
bool pt_time_left_parse(const char *text, double *seconds);

#endif
