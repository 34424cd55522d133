/* Whether a Slurm step has one task for each of its GPUs, and which flags would give it that. */
#ifndef PENTAD_LAUNCHER_LAUNCH_GPU_USE_H
#define PENTAD_LAUNCHER_LAUNCH_GPU_USE_H

#include "launcher/launch/step.h"

/* Refuses tasks that would share a GPU, and idle GPUs unless the user chose the count of tasks. */
int pt_gpu_use_check(const struct pt_step *step, struct pt_error *error);

/* Says how many stand idle. */
void pt_gpu_use_warn(const struct pt_step *step, struct pt_warnings *warnings);

#endif
