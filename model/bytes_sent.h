/* Exactly what a rank of our worker sends in a step: the sum of what its modules declare. */
#ifndef PENTAD_MODEL_BYTES_SENT_H
#define PENTAD_MODEL_BYTES_SENT_H

#include "model/parameters.h"

void pt_bytes_sent(const struct pt_shard *shard, const struct pt_parameters *parameters,
                   const struct pt_schedule *schedule, int64_t sent[PT_DIMENSION_COUNT]);

#endif
