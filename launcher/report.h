/* A placement, for people and for scripts. */
#ifndef PENTAD_LAUNCHER_REPORT_H
#define PENTAD_LAUNCHER_REPORT_H

#include <stdio.h>

#include "topology/layout/placement.h"

/* At most about 60 lines, however large the job. Leaves the warnings to the caller. */
int pt_report_text(FILE *out, const struct pt_placement *placement, struct pt_error *error);

/* Every rank, and the warnings. */
int pt_report_json(FILE *out, const struct pt_placement *placement, struct pt_error *error);

#endif
