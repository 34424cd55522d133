/* Weights for a model that starts from scratch. */
#ifndef PENTAD_WORKER_LAYERS_INITIAL_H
#define PENTAD_WORKER_LAYERS_INITIAL_H

#include "model/parameters.h"

struct pt_initializer {
    const struct pt_model *model;
    uint64_t seed;
};

/*
 * A pt_weight_source. Each value depends on the seed, its canonical tensor and its place there,
 * so no layout changes it. The distributions are those of transformers.
 */
int pt_initial_weights(void *initializer, const struct pt_segment *piece, float *values,
                       struct pt_error *error);

#endif
