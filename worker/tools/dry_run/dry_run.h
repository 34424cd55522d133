/* --dry-run: one step of every rank of a layout, in this process, with nothing computed. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_DRY_RUN_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_DRY_RUN_H

#include "worker/options.h"

/* Prints its report. */
int pt_dry_run(const struct pt_options *options, struct pt_error *error);

#endif
