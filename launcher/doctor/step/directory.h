/* Whether the nodes share a directory, and how fast each writes and reads it. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_DIRECTORY_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_DIRECTORY_H

#include "launcher/doctor/step/session.h"

/* Every task calls it. */
int pt_survey_directory(struct pt_doctor_session *session, struct pt_error *error);

#endif
