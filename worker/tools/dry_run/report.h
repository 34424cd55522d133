/* The results of a rehearsal that has been replayed. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_REPORT_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_REPORT_H

#include <stdio.h>

#include "worker/tools/dry_run/rehearsal.h"

void pt_rehearsal_print(const struct pt_rehearsal *rehearsal, FILE *out);
int pt_rehearsal_print_json(const struct pt_rehearsal *rehearsal, FILE *out,
                            struct pt_error *error);

#endif
