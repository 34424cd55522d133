/* The plugin inside a task: as the user, between slurmstepd's fork and its exec. */
#ifndef PENTAD_PLUGIN_TASK_H
#define PENTAD_PLUGIN_TASK_H

#include <slurm/spank.h>

#include "common/error.h"

/*
 * If srun asked for a layout, runs the launcher and applies its reply. After a failure the task
 * must not start. The message is empty if it is for another task, or srun, to say why.
 */
int pt_task_prepare(spank_t spank, int argc, char **argv, struct pt_error *error);

#endif
