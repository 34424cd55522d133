/*
 * The directory of a run's checkpoints. Only rank 0 changes its entries.
 *
 *   lock             held by the one job that may write here
 *   step-N           committed: it was complete and on disk before it got this name
 *   step-N/kept      it is never deleted
 *   partial-N-TOKEN  being written or being deleted, and of no use to a later job
 *   set-aside-N-TOKEN  damaged, from a faulty GPU, or later than a step that the user went back
 *                      to; never deleted
 */
#ifndef PENTAD_WORKER_CHECKPOINT_DIRECTORY_H
#define PENTAD_WORKER_CHECKPOINT_DIRECTORY_H

#include "worker/checkpoint/reader.h"
#include "worker/parallel/job.h"

struct pt_directory {
    char path[PATH_MAX];
    uint64_t token; /* this job's, and never 0 */
    struct pt_file lock;
};

/* Makes the directory, and refuses one that another job has. Close its lock even if this fails. */
int pt_directory_lock(struct pt_directory *directory, const char *path, struct pt_error *error);
/* Writes this job's name into the lock. That must come before any other change. */
int pt_directory_claim(const struct pt_directory *directory, struct pt_error *error);
/* Gives the other ranks rank 0's. `own_path` is where this rank has it, or NULL for the same. */
int pt_directory_share(struct pt_directory *directory, const struct pt_rendezvous *peers,
                       const char *key, const char *own_path, struct pt_error *error);
/* Refuses a directory in which this node does not see the claim. */
int pt_directory_check_visible(const struct pt_directory *directory, const char *node,
                               struct pt_error *error);

int pt_directory_partial_path(char path[PATH_MAX], const struct pt_directory *directory,
                              int64_t step, struct pt_error *error);

/* What earlier jobs have left partial. */
int64_t pt_directory_partial_bytes(const struct pt_directory *directory);

/* Makes the partial directory, and before that the directory and its lock if they have been
 * deleted. */
int pt_directory_begin(struct pt_directory *directory, int64_t step, struct pt_error *error);

enum pt_commit_as { PT_COMMIT_ROLLING, PT_COMMIT_KEPT, PT_COMMIT_SET_ASIDE };

/* Once its files are on disk. */
int pt_directory_commit(struct pt_directory *directory, int64_t step, enum pt_commit_as kind,
                        struct pt_error *error);

/* A rolling checkpoint is one that `branch` wrote in the present format, and that is not kept. */
int64_t pt_directory_count_rolling(const struct pt_directory *directory, uint64_t branch);

/* Marks those at multiples of `every` as kept, and deletes the rest, but for the latest `keep`. */
int pt_directory_prune(const struct pt_directory *directory, uint64_t branch, int64_t keep,
                       int64_t every, struct pt_error *error);

/* Whether checkpoints that followed from this one have been set aside. */
bool pt_directory_went_back_to(const struct pt_directory *directory,
                               const struct pt_manifest *manifest);

/*
 * For a job that starts after `step`: deletes what is partial, and sets aside the later ones. If it
 * begins a branch at `parent`, which is otherwise NULL, that is kept.
 */
int pt_directory_tidy(const struct pt_directory *directory, int64_t step,
                      const struct pt_manifest *parent, void (*tell)(const struct pt_error *note),
                      struct pt_error *error);

/* Only one that this process has locked, and that has no checkpoint. */
void pt_directory_remove_if_empty(const struct pt_directory *directory);

/*
 * Where checkpoints go without --checkpoint: beside --export, or else in the working directory.
 * Under Slurm the name follows from the job and the command, so that a requeued job finds it again.
 */
struct pt_default_directory {
    const char *export; /* or NULL */
    uint32_t command;   /* a hash */
};

/* Locks the one that this command should go on with. If there is none, `directory` gets no path. */
int pt_default_directory_find(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error);

/* Makes and locks a new one. */
int pt_default_directory_make(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error);

enum { PT_MOST_CANDIDATES = 256 };

/* The checkpoints that --checkpoint and --resume-from stand for. It travels, so has no pointer. */
struct pt_candidates {
    bool elsewhere; /* they are in --resume-from, not in --checkpoint */
    int count;
    int64_t steps[PT_MOST_CANDIDATES]; /* the best first; 0 for --resume-from itself */
};

/* Those in --checkpoint, which may be none. */
int pt_candidates_latest(struct pt_candidates *candidates, const char *directory,
                         struct pt_error *error);

/* --resume-from is a step of --checkpoint, a checkpoint, or another run's directory. */
int pt_candidates_requested(struct pt_candidates *candidates, const char *directory,
                            const char *resume_from, struct pt_error *error);

/*
 * Inspects the best one that can be read, and drops those after it that did not lead to it. If none
 * can, `best` is left damaged. Fails for one that is sound but of no use, such as a newer format.
 */
int pt_candidates_inspect(struct pt_candidates *candidates, const char *source,
                          struct pt_checkpoint *best, struct pt_error *error);

/* `source` is the option that they are in, here as above. */
int pt_candidates_path(const struct pt_candidates *candidates, const char *source, int index,
                       char path[PATH_MAX], struct pt_error *error);

#endif
