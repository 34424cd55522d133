/*
 * Where checkpoints go without --checkpoint: beside --export, or else in the working directory.
 * Under Slurm the name follows from the job and the command, so that a requeued job finds it again.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_DEFAULT_DIRECTORY_H
#define PENTAD_WORKER_CHECKPOINT_DEFAULT_DIRECTORY_H

#include "worker/checkpoint/directory.h"
#include "worker/options.h"
#include "worker/parallel/job.h"

/* The directory that it is in. */
void pt_default_directory_parent(const struct pt_options *options, char parent[PATH_MAX]);

/* Locks the one that this command should go on with. If there is none, `directory` gets no path. */
int pt_default_directory_find(struct pt_directory *directory, const struct pt_options *options,
                              const struct pt_job *job, struct pt_error *error);

/* Makes and locks a new one. */
int pt_default_directory_make(struct pt_directory *directory, const struct pt_options *options,
                              const struct pt_job *job, struct pt_error *error);

#endif
