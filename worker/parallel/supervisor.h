/*
 * What the job tells `pentad supervise`, through the record of common/run_record.h. Without a
 * supervisor these do nothing. None fails, or waits long for a file system that hangs.
 */
#ifndef PENTAD_WORKER_PARALLEL_SUPERVISOR_H
#define PENTAD_WORKER_PARALLEL_SUPERVISOR_H

#include <stdint.h>

#include "common/error.h"

/*
 * With a hostlist after it, this ends the message of a failure that some nodes are to blame for.
 * The message is all that reaches the rank that reports.
 */
#define PT_BLAME "; resubmit with --exclude="

/* On rank 0: after this start's first step, and after each commit. */
void pt_supervisor_tell_training(int64_t step, int ranks, int batch, int mbs);
void pt_supervisor_tell_saved(int64_t step);

/* On the rank that reports the job's failure. */
void pt_supervisor_tell_failure(const struct pt_error *failure);

#endif
