/* What a placed task starts with: its variables and its CPUs, as a reply of common/handoff.h. */
#ifndef PENTAD_LAUNCHER_LAUNCH_ENVIRONMENT_H
#define PENTAD_LAUNCHER_LAUNCH_ENVIRONMENT_H

#include "launcher/launch/step.h"
#include "launcher/process.h"

/* For that task of the caller's node. `needed` is the exchange's. The caller frees the data. */
int pt_environment_write(const struct pt_step *step, int task, struct pt_setting needed,
                         struct pt_blob *environment, struct pt_error *error);

/* To this process, as the plugin would. It writes over the data. */
int pt_environment_apply(struct pt_blob environment, struct pt_error *error);

#endif
