/* `pentad hostfile`: the placement, for programs that take their rank from MPI. */
#ifndef PENTAD_LAUNCHER_LAUNCH_HOSTFILE_H
#define PENTAD_LAUNCHER_LAUNCH_HOSTFILE_H

#include "common/error.h"

int pt_command_hostfile(int argc, char **argv, struct pt_error *error);

#endif
