/* Where the ranks of a placed step are. The launch knew, but has left only their variables. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_CHART_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_CHART_H

#include "launcher/doctor/step/rates.h"
#include "launcher/doctor/step/round.h"

/* On a node's first rank, writes the node's chart, or its failure. The caller frees it. */
int pt_chart_describe(const struct pt_consultation *consultation, struct pt_blob *chart,
                      struct pt_error *error);

/* From what all ranks wrote, works out the promises. */
int pt_chart_promise(const struct pt_spec *spec, const struct pt_blob *charts,
                     struct pt_link_rates *rates, struct pt_error *error);

#endif
