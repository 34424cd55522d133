/* How fast the collectives run in each group of the step's layout. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_LINKS_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_LINKS_H

#include "launcher/doctor/step/session.h"

/* Every task calls it. */
int pt_survey_links(struct pt_doctor_session *session, struct pt_error *error);

#endif
