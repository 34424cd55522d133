/* What the forms of the report share. */
#ifndef PENTAD_LAUNCHER_RENDER_PARTS_H
#define PENTAD_LAUNCHER_RENDER_PARTS_H

#include <jansson.h>
#include <stdio.h>

#include "common/table.h"
#include "launcher/render/json_values.h"
#include "launcher/render/report.h"
#include "launcher/render/words.h"
#include "topology/placement/crossing.h"

struct pt_report_dimension {
    const char *key, *name; /* "tp", "tensor" */
    enum pt_grid_group group;
};

/* From the most demanding of bandwidth to the least. */
extern const struct pt_report_dimension pt_dimensions[PT_DIMENSION_COUNT];

/* "domain", "node", "rail", "leaf" and "spine". */
extern const char *const pt_level_keys[PT_LEVEL_COUNT];

/* The table of switches, nodes, ranks and GPUs. */
int pt_report_map(FILE *out, const struct pt_placement *placement, struct pt_error *error);

/* The kinds of device, and where they meet. The text is empty if there is one kind. */
void pt_report_kinds(FILE *out, const struct pt_placement *placement);
json_t *pt_json_kind(const struct pt_gpu_kind *kind);
const char *pt_meeting_key(enum pt_meeting meeting);

/* The prediction, other layouts, the cost and the sweeps. These three need a forecast. */
void pt_report_forecast(FILE *out, const struct pt_report *report);
json_t *pt_report_forecast_json(const struct pt_report *report); /* members for the top level */
struct pt_bill pt_report_bill(const struct pt_report *report);

/* Whether mixing kinds pays. These need the report's `mixing`. */
void pt_report_mixing(FILE *out, const struct pt_report *report);
json_t *pt_report_mixing_json(const struct pt_report *report);

json_t *pt_json_outcome(const struct pt_outcome *outcome);
json_t *pt_json_memory(const struct pt_footprint *memory); /* in GiB */

#endif
