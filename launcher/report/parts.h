/*
 * The parts of a run's report. Each takes the steps in rising order, in memory that does not grow
 * with their number, and then gives JSON, or NULL if memory has run out.
 */
#ifndef PENTAD_LAUNCHER_REPORT_PARTS_H
#define PENTAD_LAUNCHER_REPORT_PARTS_H

#include "launcher/report/history.h"

/* Every number that a line may have, over runs of `stride` steps. */
struct pt_series;
struct pt_series *pt_series_new(int64_t first_step, int64_t stride); /* free() it */
void pt_series_add(struct pt_series *series, const struct pt_step_line *line);
json_t *pt_series_json(const struct pt_series *series);

enum { PT_SERIES_POINTS = 600, PT_HEAT_COLUMNS = 100, PT_HEAT_ROWS = 128, PT_HEAT_MEASURES = 3 };

/* The per-rank figures, as columns of the worst among neighbouring ranks. */
struct pt_heat_chart {
    int64_t stride; /* the steps that a column should cover. Set it, and zero the rest */
    json_t *columns;
    int64_t first, last, steps; /* of the open column, which is empty if `steps` is 0 */
    int world;
    double *sums; /* [PT_HEAT_MEASURES][world], weighted by steps */
};

int pt_heat_chart_add(struct pt_heat_chart *heat, const struct pt_step_line *line,
                      struct pt_error *error);
json_t *pt_heat_chart_finish(struct pt_heat_chart *heat); /* frees the rest */

/* Runs of steps with the same diagnosis. Only the costliest are kept. All zeros is empty. */
enum { PT_MAX_EPISODES = 50 };

struct pt_episodes {
    int64_t seen;
    int count;
    struct pt_episode {
        json_t *diagnosis; /* its first, with the first text */
        int64_t first, last, steps;
        double lost; /* the sum over its steps */
    } list[PT_MAX_EPISODES + 1];
};

void pt_episodes_add(struct pt_episodes *episodes, const struct pt_step_line *line);
json_t *pt_episodes_finish(struct pt_episodes *episodes); /* likewise */

/* All of them together: the report that docs/monitoring.md describes. */
int pt_digest_metrics(const char *path, json_t **report, struct pt_error *error);

/* That report in a few lines of text. */
void pt_digest_print(FILE *out, const json_t *report);

#endif
