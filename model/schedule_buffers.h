/* The second half of building a schedule: which copy of each buffer an action uses. */
#ifndef PENTAD_MODEL_SCHEDULE_BUFFERS_H
#define PENTAD_MODEL_SCHEDULE_BUFFERS_H

#include "model/schedule.h"

/* Fills in the actions' `saved`, `kept` and `boundaries`, within the schedule's numbers of copies.
 */
int pt_schedule_number_buffers(struct pt_schedule *schedule, const struct pt_pipeline *pipeline,
                               int stage, struct pt_error *error);

#endif
