/* The groups that a rank of the worker joins: what each is used for, and NCCL's memory for all. */
#ifndef PENTAD_MODEL_GROUPS_H
#define PENTAD_MODEL_GROUPS_H

#include "common/communicator.h"
#include "model/shard.h"

/* Every replica group counts as PT_DP. With `interleaved`, the last stage feeds the first. */
enum pt_usage pt_dimension_usage(enum pt_dimension dimension, bool interleaved);

/* The device memory of all the communicators of a rank of that pipeline stage. */
int64_t pt_stage_communicator_bytes(const struct pt_workload *job, int stage);

#endif
