/* `pentad meet`: the meeting point that the plugin would open in srun, for sites without it. */
#ifndef PENTAD_LAUNCHER_LAUNCH_MEET_H
#define PENTAD_LAUNCHER_LAUNCH_MEET_H

#include "common/error.h"

int pt_command_meet(int argc, char **argv, struct pt_error *error);

/* Opens one for the ranks of the mpirun that this process is about to start. */
int pt_meet_locally(struct pt_error *error);

#endif
