/* The MLP half of a dense layer, and what experts share with it. */
#ifndef PENTAD_WORKER_LAYERS_MLP_H
#define PENTAD_WORKER_LAYERS_MLP_H

#include "model/modules/mlp.h"
#include "worker/layers/pass.h"

/* Between `up`, PT_UP or PT_SHARED_UP, and the three buffers after it, for their first rows. */
void pt_activation_forward(const struct pt_pass *pass, int up, int64_t rows);
void pt_activation_backward(const struct pt_pass *pass, int up, int64_t rows);

#endif
