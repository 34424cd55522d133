/* The part in a launch of a node's first task, which places the node's others too. */
#ifndef PENTAD_LAUNCHER_LAUNCH_LEADER_H
#define PENTAD_LAUNCHER_LAUNCH_LEADER_H

#include "launcher/launch/exchange.h"

/*
 * Collects the node's records, of which `mine` is the first. After one gather it tells the node's
 * other tasks, in a byte, how many more there will be. At last it gives each task its outcome: a
 * reply as in common/handoff.h, or PT_HANDOFF_REPORTED and a byte for the step's status.
 *
 * Fails only if the exchange does. The caller frees the data of its own outcome.
 */
int pt_lead(const struct pt_request *request, struct pt_exchange *exchange, struct pt_blob mine,
            FILE *log, struct pt_blob *outcome, struct pt_error *error);

/* Writes the message, unless it is empty, and empties it. Leaves the status. */
void pt_say(FILE *log, struct pt_error *error);

#endif
