/* From a metrics file to the report that docs/monitoring.md describes. */
#ifndef PENTAD_LAUNCHER_REPORT_DIGEST_H
#define PENTAD_LAUNCHER_REPORT_DIGEST_H

#include "common/json.h"

int pt_digest_metrics(const char *path, json_t **report, struct pt_error *error);

/* That report in a few lines of text. */
void pt_digest_print(FILE *out, const json_t *report);

#endif
