/* The checkpoints that --checkpoint and --resume-from stand for. */
#ifndef PENTAD_WORKER_CHECKPOINT_CANDIDATES_H
#define PENTAD_WORKER_CHECKPOINT_CANDIDATES_H

#include <limits.h>

#include "worker/checkpoint/reader.h"

enum { PT_MOST_CANDIDATES = 256 };

/* It holds no pointer, so that it can be sent to other ranks. */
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
