/* Which run a job belongs to, which checkpoint it goes on from, and where it saves. */
#ifndef PENTAD_WORKER_TRAIN_RESUME_H
#define PENTAD_WORKER_TRAIN_RESUME_H

#include "worker/checkpoint/export.h"
#include "worker/checkpoint/saver.h"
#include "worker/train/trainer.h"

struct pt_resume {
    /* The caller sets these two. */
    struct pt_trainer *trainer;
    struct pt_options *options; /* the trainer's, which gain what the checkpoint records */

    struct pt_origin origin;       /* other ranks than 0 have only its model */
    struct pt_directory directory; /* locked on rank 0 */
    struct pt_default_directory default_name;
    char config[PATH_MAX];         /* stands in for --model, which --eval-only may leave out */
    bool named;                    /* by --checkpoint */
    struct pt_agreement agreement; /* the caller opens it, before the load */
    /* Rank 0 decides these for all, since their views of a shared directory can lag. */
    struct pt_candidates candidates;

    /* On rank 0. */
    struct pt_checkpoint then; /* the best candidate, inspected */
    struct pt_lineage lineage;
    struct pt_error inherited; /* a note of the settings that it has supplied */
    bool continues_format_1;   /* that run has left its metrics without its name */
};

/* Every rank calls these five, in this order. The first three change nothing on disk. */

/*
 * Before pt_trainer_plan(): reads --model, locks the directory if it exists, and refuses what
 * cannot be resumed. Sets the trainer's `model` and `resuming`. Close it even if this fails.
 */
int pt_resume_choose(struct pt_resume *resume, struct pt_error *error);

/* After that: refuses another run's starting weights. On rank 0, sets the trainer's position. */
int pt_resume_verify(struct pt_resume *resume, struct pt_error *error);

/* If the run saves: opens the saver, and refuses a disk that is too small. */
int pt_resume_open_saver(struct pt_resume *resume, struct pt_saver *saver, struct pt_error *error);

/* If the run saves: makes and claims the directory, and sets the options' `checkpoint`. */
int pt_resume_claim(struct pt_resume *resume, struct pt_error *error);

/*
 * After pt_trainer_start(), on every rank: loads the best candidate that proves sound, if any, and
 * sets aside the checkpoints after it.
 */
int pt_resume_load(struct pt_resume *resume, struct pt_error *error);

/* The manifest that a checkpoint would have now, less its id and checksums. Rank 0's is whole. */
struct pt_manifest pt_resume_describe(const struct pt_resume *resume);

void pt_resume_close(struct pt_resume *resume);

struct pt_export pt_resume_export(const struct pt_options *options, const struct pt_origin *origin);

/* The option that the candidates are in. */
static inline const char *pt_resume_source(const struct pt_candidates *candidates,
                                           const struct pt_options *options)
{
    return candidates->elsewhere ? options->resume_from : options->checkpoint;
}

/*
 * In changes.c. Tells what a job does otherwise than the checkpoint that it goes on from, unless
 * `tell` is NULL. Returns whether any decides the weights, and words one such in `decisive`.
 */
bool pt_changes_tell(const struct pt_manifest *then, const struct pt_manifest *now,
                     void (*tell)(const struct pt_error *note), struct pt_error *decisive);

/* Words which settings differ `after` the checkpoint's were inherited; "" if none does. */
void pt_changes_word_inherited(const char *before, const char *after, struct pt_error *note);

#endif
