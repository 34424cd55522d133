/* The exchange over the store, for Slurm steps without PMIx and for `pentad run -n`. */
#ifndef PENTAD_LAUNCHER_LAUNCH_TCP_H
#define PENTAD_LAUNCHER_LAUNCH_TCP_H

#include "common/rendezvous/rendezvous.h"
#include "launcher/launch/exchange.h"

/*
 * Returns once all tasks have come. One task writes a failure of the exchange to `log`, and srun
 * then ends the step; so here and in the exchange's calls, such an error has no message.
 */
int pt_tcp_open(const struct pt_invitation *invitation, const struct pt_request *request, FILE *log,
                struct pt_exchange **exchange, struct pt_error *error);

#endif
