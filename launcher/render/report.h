/* A placement and its prediction, for people and for scripts. */
#ifndef PENTAD_LAUNCHER_RENDER_REPORT_H
#define PENTAD_LAUNCHER_RENDER_REPORT_H

#include <stdio.h>

#include "planner/search/mixing.h"
#include "planner/search/sweep.h"
#include "topology/placement/placement.h"

/* All but the placement may be NULL. */
struct pt_report {
    const struct pt_placement *placement;
    const struct pt_forecast *forecast;
    const struct pt_mixing *mixing;
    const struct pt_budget *budget;
    const struct pt_sweep *sweeps; /* [PT_SWEEP_COUNT] */
};

/* The placement takes at most about 60 lines, however large. Leaves the warnings to the caller. */
int pt_report_text(FILE *out, const struct pt_report *report, struct pt_error *error);

/* Every rank, and the warnings. */
int pt_report_json(FILE *out, const struct pt_report *report, struct pt_error *error);

/* One page that needs nothing else, with the JSON report inside it. */
int pt_report_html(FILE *out, const struct pt_report *report, struct pt_error *error);

typedef int pt_report_writer(FILE *out, const struct pt_report *report, struct pt_error *error);

/* Writes one of the above to `file`. */
int pt_report_save(const char *file, pt_report_writer *write, const struct pt_report *report,
                   struct pt_error *error);

/* The two ends of that, for other reports. Closing fails if any write has. */
FILE *pt_report_create(const char *file, struct pt_error *error);
int pt_report_close(FILE *out, const char *file, struct pt_error *error);

/* Flushes, and fails if any write has. */
int pt_report_finish(FILE *out, struct pt_error *error);

/* A job script that runs the forecast's layout on the model at the path `model`. */
int pt_report_sbatch(FILE *out, const struct pt_report *report, const char *model,
                     struct pt_error *error);

#endif
