/*
 * Completes a request that has a layout, before Slurm sees it: one task for each GPU, on that GPU's
 * node, and able to open its peers' GPUs.
 */
#ifndef PENTAD_PLUGIN_GPUS_H
#define PENTAD_PLUGIN_GPUS_H

#include "topology/layout/spec.h"

struct pt_gpu_outcome {
    char asked[8]; /* for PT_ASKED_VARIABLE */
    int tasks;     /* of a plain step that is its own job, if known; else 0 */
    bool unbound;  /* the step has --gpu-bind=none */
};

/* Once for each component. `in_parts` if the step is known to be heterogeneous. */
int pt_gpus_complete(const struct pt_spec *spec, bool is_srun, bool in_parts,
                     struct pt_gpu_outcome *outcome, struct pt_error *error);

/* In srun, once the step exists and before its tasks start. */
void pt_gpus_launch(const struct pt_gpu_outcome *outcome);

#endif
