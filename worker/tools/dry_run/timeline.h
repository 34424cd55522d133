/* A playback as a trace in Chrome's JSON format, which Perfetto opens. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_TIMELINE_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_TIMELINE_H

#include "topology/layout/spec.h"
#include "worker/tools/dry_run/playback.h"

/* Refuses a path that holds anything but an earlier timeline. It changes nothing. */
int pt_timeline_check(const char *path, struct pt_error *error);

/* As pt_playback_run(), into that file. After a fault, it holds what led up to it. */
int pt_timeline_write(const char *path, struct pt_playback *playback, const struct pt_spec *spec,
                      int micro_batches, struct pt_error *error);

#endif
