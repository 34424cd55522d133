/* The tables that tell the model where this rank's tokens stand. One with no rows is skipped. */
#ifndef PENTAD_WORKER_LAYERS_POSITIONS_H
#define PENTAD_WORKER_LAYERS_POSITIONS_H

#include "model/shard.h"
#include "worker/parallel/engine.h"

/* Fills PT_ROPE_TABLE: a row for each token of a sequence or, with documents, each position. */
int pt_upload_rope_table(const struct pt_engine *engine, const struct pt_shard *shard,
                         struct pt_tensor table, struct pt_error *error);

/* Fills PT_POSITIONS. */
int pt_upload_positions(const struct pt_engine *engine, const struct pt_shard *shard,
                        struct pt_tensor positions, struct pt_error *error);

#endif
