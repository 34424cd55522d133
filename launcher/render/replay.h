/* Measured runs beside their predictions, as `pentad plan --replay` shows them. */
#ifndef PENTAD_LAUNCHER_RENDER_REPLAY_H
#define PENTAD_LAUNCHER_RENDER_REPLAY_H

#include <stdio.h>

#include "planner/calibrate/score.h"

struct pt_replay {
    struct pt_runs runs;
    struct pt_calibration calibration;
    struct pt_score score;
};

void pt_report_replay_text(FILE *out, const struct pt_replay *replay);
int pt_report_replay_json(FILE *out, const struct pt_replay *replay, struct pt_error *error);

/* The constants that were fitted, and written to `path`. */
void pt_report_fitted(FILE *out, const struct pt_calibration *fitted, const char *path);

#endif
