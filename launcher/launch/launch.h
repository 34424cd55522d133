/* One task's part in launching a step. */
#ifndef PENTAD_LAUNCHER_LAUNCH_LAUNCH_H
#define PENTAD_LAUNCHER_LAUNCH_LAUNCH_H

#include <stdio.h>

#include "common/rendezvous/bytes.h"
#include "launcher/launch/request.h"

/*
 * Joins the step's other tasks and works out this one's place. Either all succeed or all fail. A
 * task that has failed already, with `failure`, still takes part, so that the others hear of it.
 *
 * Messages go to `log`, once per step, and before any task returns: an exit may bring the others
 * down. So `error` has a status, but no message. Free the environment's data even then.
 */
int pt_launch(const struct pt_request *request, const struct pt_error *failure, FILE *log,
              struct pt_blob *environment, struct pt_error *error);

/* Likewise, with stderr as the log; and gives this process the environment. */
int pt_launch_in_place(const struct pt_request *request, const struct pt_error *failure,
                       struct pt_error *error);

/* Writes the message, unless it is empty, and empties it. Leaves the status. */
void pt_say(FILE *log, struct pt_error *error);

/* Takes what is not yet set from PENTAD_SITE_*, which is plugstack.conf for steps without it. */
void pt_take_site_defaults(struct pt_request *request, const char **ports);

/* Opens a rendezvous for the ranks of the mpirun that this process is about to start. */
int pt_rendezvous_open_local(struct pt_error *error);

#endif
