/*
 * Gives the ranks of `pentad run -n` time to save. mpirun answers most signals, and the first rank
 * to exit with an error, by killing all ranks within seconds. So it stands between two of ours:
 *
 *     supervisor     passes signals to the ranks, past mpirun
 *       mpirun       has those signals blocked
 *         shepherd   one for each rank: hides the rank's exit while others are still saving
 *           command  in its shepherd's process group
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_SUPERVISOR_H
#define PENTAD_LAUNCHER_LAUNCH_SUPERVISOR_H

#include "common/error.h"

/* Runs mpirun. Returns its exit status, or -1. */
int pt_supervise(char *const *mpirun, struct pt_error *error);

/* In a rank of that mpirun, forks, and returns only in the child. Elsewhere it does nothing. */
int pt_shepherd_rank(struct pt_error *error);

#endif
