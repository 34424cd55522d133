/* `pentad sandbox`: a private, real Slurm cluster on this machine, for as long as a command runs.
 */
#ifndef PENTAD_LAUNCHER_SANDBOX_SANDBOX_H
#define PENTAD_LAUNCHER_SANDBOX_SANDBOX_H

#include "common/error.h"

/* argv[0] is "sandbox". Returns the command's exit status, or -1. */
int pt_command_sandbox(int argc, char **argv, struct pt_error *error);

#endif
