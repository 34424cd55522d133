/* One task's part in launching a step. */
#ifndef PENTAD_LAUNCHER_LAUNCH_LAUNCH_H
#define PENTAD_LAUNCHER_LAUNCH_LAUNCH_H

#include <stdio.h>

#include "launcher/launch/environment.h"
#include "launcher/launch/request.h"

/*
 * Meets the step's other tasks and works out this one's place. Either all succeed or all fail. A
 * task that has failed already, with `failure`, still takes part, so that the others hear of it.
 *
 * Messages go to `log`, once per step, and before any task returns: an exit may bring the others
 * down. So `error` has a status, but no message. Free the environment even after a failure.
 */
int pt_launch(const struct pt_request *request, const struct pt_error *failure, FILE *log,
              struct pt_environment *environment, struct pt_error *error);

#endif
