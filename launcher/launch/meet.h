/* `pentad meet`: the rendezvous that the plugin would open in srun, for sites without it. */
#ifndef PENTAD_LAUNCHER_LAUNCH_MEET_H
#define PENTAD_LAUNCHER_LAUNCH_MEET_H

#include "common/error.h"

/* Opens one for the ranks of the mpirun that this process is about to start. */
int pt_meet_locally(struct pt_error *error);

#endif
