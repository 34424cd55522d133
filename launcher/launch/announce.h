/* What the step's first task tells the user about a placement. */
#ifndef PENTAD_LAUNCHER_LAUNCH_ANNOUNCE_H
#define PENTAD_LAUNCHER_LAUNCH_ANNOUNCE_H

#include <stdio.h>

#include "launcher/launch/step.h"
#include "launcher/render/report.h"

/* Adds the warnings that only the caller's own process can tell. */
void pt_check_limits(struct pt_step *step);

/* Writes the report, unless `file` is NULL, and then the warnings. "-" stands for `log`. */
int pt_announce(const struct pt_report *report, const char *file, FILE *log,
                struct pt_error *error);

#endif
