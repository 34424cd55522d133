/*
 * The directory of a run's checkpoints. Only rank 0 changes its entries.
 *
 *   lock             held by the one job that may write here
 *   step-N           committed: it was complete and on disk before it got this name
 *   step-N/kept      it is never deleted
 *   partial-N-TOKEN  being written or being deleted, and of no use to a later job
 *   set-aside-N-TOKEN  damaged, or later than a step that the user went back to; never deleted
 */
#ifndef PENTAD_WORKER_CHECKPOINT_DIRECTORY_H
#define PENTAD_WORKER_CHECKPOINT_DIRECTORY_H

#include <limits.h>

#include "common/file.h"
#include "worker/checkpoint/manifest.h"
#include "worker/parallel/job.h"

struct pt_directory {
    char path[PATH_MAX];
    uint64_t token; /* this job's, and never 0 */
    struct pt_file lock;
};

/* Steps, the latest first. */
struct pt_steps {
    int64_t *steps;
    int count;
};

/* Makes the directory, and refuses one that another job has. Close it even if this fails. */
int pt_directory_lock(struct pt_directory *directory, const char *path, struct pt_error *error);
/* Writes this job's name into the lock. That must come before any other change. */
int pt_directory_claim(const struct pt_directory *directory, struct pt_error *error);
/* Gives the other ranks rank 0's. `own_path` is where this rank has it, or NULL for the same. */
int pt_directory_share(struct pt_directory *directory, const struct pt_rendezvous *peers,
                       const char *key, const char *own_path, struct pt_error *error);
/* Refuses a directory in which this node does not see the claim. */
int pt_directory_check_visible(const struct pt_directory *directory, const char *node,
                               struct pt_error *error);
void pt_directory_close(struct pt_directory *directory);

/* The committed checkpoints. The caller frees the list, even if this fails. */
int pt_directory_list(const char *path, struct pt_steps *list, struct pt_error *error);

int pt_directory_read_manifest(const char *directory, int64_t step, struct pt_manifest *manifest,
                               struct pt_error *error);

int pt_directory_committed_path(char path[PATH_MAX], const char *directory, int64_t step,
                                struct pt_error *error);
int pt_directory_partial_path(char path[PATH_MAX], const struct pt_directory *directory,
                              int64_t step, struct pt_error *error);

/* Deletes what earlier jobs left partial, and gives the name of one such, or "". */
int pt_directory_sweep(const struct pt_directory *directory, char name[NAME_MAX + 1],
                       struct pt_error *error);

/* What that would free. */
int64_t pt_directory_partial_bytes(const struct pt_directory *directory);

/* Makes the partial directory, and before that the directory and its lock if they have been
 * deleted. */
int pt_directory_begin(struct pt_directory *directory, int64_t step, struct pt_error *error);
/* Once its files are on disk. */
int pt_directory_commit(struct pt_directory *directory, int64_t step, bool kept,
                        struct pt_error *error);

/* Marks that checkpoint as kept, if it is a rolling one in this directory. */
int pt_directory_keep(const struct pt_directory *directory, const struct pt_manifest *manifest,
                      struct pt_error *error);

/* A rolling checkpoint is one that `branch` wrote in the present format, and that is not kept. */
int64_t pt_directory_count_rolling(const struct pt_directory *directory, uint64_t branch);

/* Marks those at multiples of `every` as kept, and deletes the rest, but for the latest `keep`. */
int pt_directory_prune(const struct pt_directory *directory, uint64_t branch, int64_t keep,
                       int64_t every, struct pt_error *error);

/* Whether checkpoints that followed from this one have been set aside. */
bool pt_directory_went_back_to(const struct pt_directory *directory,
                               const struct pt_manifest *manifest);

/* Sets aside all after `step`, and counts them. */
int pt_directory_set_aside(const struct pt_directory *directory, int64_t step, int *count,
                           struct pt_error *error);

/*
 * Where checkpoints go without --checkpoint: beside --export, or else in the working directory.
 * Under Slurm the name follows from the job and the command, so that a requeued job finds it again.
 */
struct pt_default_directory {
    const char *export; /* or NULL */
    uint32_t command;   /* a hash */
};

/* The directory that it is in. */
void pt_default_directory_parent(const char *export, char parent[PATH_MAX]);

/* Locks the one that this command should go on with. If there is none, `directory` gets no path. */
int pt_default_directory_find(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error);

/* Makes and locks a new one. */
int pt_default_directory_make(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error);

#endif
