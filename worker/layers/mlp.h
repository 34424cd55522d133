/* The MLP half of a dense layer, and what experts share with it. */
#ifndef PENTAD_WORKER_LAYERS_MLP_H
#define PENTAD_WORKER_LAYERS_MLP_H

#include "model/modules/mlp.h"
#include "worker/layers/pass.h"

/* Between PT_UP and PT_ACTIVATED, for their first `rows` rows. */
void pt_activation_forward(const struct pt_pass *pass, int64_t rows);
void pt_activation_backward(const struct pt_pass *pass, int64_t rows);

#endif
