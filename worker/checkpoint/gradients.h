/* Saving a step's gradients, to compare one layout or backend with another. */
#ifndef PENTAD_WORKER_CHECKPOINT_GRADIENTS_H
#define PENTAD_WORKER_CHECKPOINT_GRADIENTS_H

#include "worker/parallel/data_zero.h"

/*
 * All ranks write the reduced gradients that they own into one new safetensors file, under the
 * names and in the shapes of the model's Hugging Face weights. `spare` is an fp32 element that
 * may be overwritten.
 */
int pt_gradients_save(const char *path, const struct pt_model *model,
                      const struct pt_replica *replica, struct pt_tensor spare,
                      struct pt_error *error);

#endif
