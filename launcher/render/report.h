/* A placement and its prediction, for people and for scripts. */
#ifndef PENTAD_LAUNCHER_RENDER_REPORT_H
#define PENTAD_LAUNCHER_RENDER_REPORT_H

#include "launcher/render/prediction.h"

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

#endif
