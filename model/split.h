/* How the layers are divided among a pipeline's stages when no split= says how. */
#ifndef PENTAD_MODEL_SPLIT_H
#define PENTAD_MODEL_SPLIT_H

#include "common/partition.h"
#include "model/model.h"

/*
 * The layers in each of the stages * vpp chunks, in the model's order, so that stages have about
 * equal FLOPs. Each has at least one, if there are enough. It takes time linear in the layers.
 */
struct pt_partition pt_default_split(const struct pt_model *model, int seq, int stages, int vpp);

/* The layers in all of one stage's chunks. */
int pt_stage_layers(const struct pt_partition *chunks, int stages, int stage);

#endif
