/* The plugin inside a task: as the user, between slurmstepd's fork and its exec. */
#ifndef PENTAD_PLUGIN_TASK_H
#define PENTAD_PLUGIN_TASK_H

#include <slurm/spank.h>

/* In slurmstepd, before the tasks: so that they can tell if a container plugin has run before us.
 */
void pt_task_note_host(void);

/* If srun asked for a layout, runs the launcher and applies its reply. A failure ends the task. */
void pt_task_init(spank_t spank, int argc, char **argv);

#endif
