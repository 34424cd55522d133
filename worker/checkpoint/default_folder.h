/*
 * Where checkpoints go without --checkpoint: beside --export, or else in the working directory.
 * Under Slurm the name follows from the job and the command, so that a requeued job finds it again.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_DEFAULT_FOLDER_H
#define PENTAD_WORKER_CHECKPOINT_DEFAULT_FOLDER_H

#include "worker/checkpoint/folder.h"
#include "worker/job.h"
#include "worker/options.h"

/* The directory that it is in. */
void pt_default_folder_parent(const struct pt_options *options, char parent[PATH_MAX]);

/* Locks the one that this command should go on with. If there is none, `folder` gets no path. */
int pt_default_folder_find(struct pt_folder *folder, const struct pt_options *options,
                           const struct pt_job *job, struct pt_error *error);

/* Makes and locks a new one. */
int pt_default_folder_make(struct pt_folder *folder, const struct pt_options *options,
                           const struct pt_job *job, struct pt_error *error);

#endif
