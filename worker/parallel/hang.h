/* Hang attribution: which rank a stalled job waits for, and where the others were when one was
 * lost. */
#ifndef PENTAD_WORKER_PARALLEL_HANG_H
#define PENTAD_WORKER_PARALLEL_HANG_H

#include "common/rendezvous/heartbeat.h"

/* A pt_explainer for reports that are a pt_rank_progress. It depends on nothing but the inquiry. */
void pt_explain_hang(const struct pt_inquiry *inquiry, struct pt_error *failure);

#endif
