/* The exchange over PMIx, as srun --mpi=pmix and Open MPI's mpirun provide it. */
#ifndef PENTAD_LAUNCHER_LAUNCH_PMIX_H
#define PENTAD_LAUNCHER_LAUNCH_PMIX_H

#include "launcher/launch/exchange.h"

/* Once closed, it leaves PMIx as the task's MPI_Init needs it. */
int pt_pmix_open(struct pt_exchange **exchange, struct pt_error *error);

#endif
