/* Starting ranks on this machine, through Open MPI's mpirun. */
#ifndef PENTAD_LAUNCHER_LAUNCH_MPIRUN_H
#define PENTAD_LAUNCHER_LAUNCH_MPIRUN_H

#include "common/error.h"

/*
 * Runs mpirun, with `prefix` followed by `command` as each rank; both end with NULL. Returns its
 * exit status, or -1.
 */
int pt_mpirun(int ranks, const char *const *prefix, char *const *command, struct pt_error *error);

/* In a rank of that mpirun, forks, and returns only in the child. Elsewhere it does nothing. */
int pt_shepherd_rank(struct pt_error *error);

#endif
