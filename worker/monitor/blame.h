/* Whose fault it is that a job has stalled, and where the others were when a rank was lost. */
#ifndef PENTAD_WORKER_MONITOR_BLAME_H
#define PENTAD_WORKER_MONITOR_BLAME_H

#include "common/rendezvous/heartbeat.h"

/* A pt_explainer for reports that are trails. It depends on nothing but the inquiry. */
void pt_blame(const struct pt_inquiry *inquiry, struct pt_error *failure);

#endif
