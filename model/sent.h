/* Exactly what one of our worker's ranks sends in a step. traffic.h estimates it for any stack. */
#ifndef PENTAD_MODEL_SENT_H
#define PENTAD_MODEL_SENT_H

#include "model/parameters.h"
#include "model/schedule.h"

/*
 * Bytes, as the worker's counters have them. Tokens are taken to be dealt to the experts in turn,
 * as in a dry run.
 */
void pt_bytes_sent(const struct pt_shard *shard, const struct pt_parameters *parameters,
                   const struct pt_schedule *schedule, int64_t sent[PT_DIMENSION_COUNT]);

#endif
