/* Naming the tasks that never came, and their nodes. */
#ifndef PENTAD_LAUNCHER_LAUNCH_EXCHANGE_ABSENCE_H
#define PENTAD_LAUNCHER_LAUNCH_EXCHANGE_ABSENCE_H

#include <stdbool.h>

#include "common/error.h"
#include "common/rendezvous/bytes.h"
#include "topology/fabric/hostlist.h"

struct pt_absence {
    int tasks, timeout;
    const bool *absent; /* [tasks] */
    const struct pt_hostlist *nodes;
    const int *missing; /* [nodes->count]: how many of its tasks are absent */
    bool perhaps_more;
    const char *also_check; /* " and that ...", or "" */
};

/* Fails with the message, unless no task is absent. */
int pt_absence_describe(const struct pt_absence *absence, struct pt_error *error);

/*
 * Likewise from a server's roll. `nodes` and `counts` are the step's, as Slurm writes them:
 * "n[1-3]" and "4(x2),1".
 */
int pt_absence_from_roll(struct pt_bytes roll, const char *nodes, const char *counts, int timeout,
                         struct pt_error *error);

#endif
