/* The plugin inside srun, sbatch and salloc. */
#ifndef PENTAD_PLUGIN_CLIENT_H
#define PENTAD_PLUGIN_CLIENT_H

#include <slurm/spank.h>

/* slurmstepd must know them too, though it never reads them. */
void pt_plugin_register_options(spank_t spank);

/* Before Slurm reads the options: in sbatch and salloc; and in srun, where it may turn PMIx on. */
void pt_allocator_begin(void);
void pt_srun_begin(int ac, char *argv[]);

/*
 * After Slurm has read the options, and before it asks for resources; once for each component of a
 * heterogeneous step. Completes the request, or exits with a message.
 */
void pt_submission_check(int ac, char *argv[]);

/* Once the step exists, and before its tasks start. */
void pt_srun_start_step(spank_t spank);

/* Stops our threads, since Slurm is about to unload their code. */
void pt_srun_end(void);

#endif
