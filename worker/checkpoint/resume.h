/* Which run a job belongs to, which checkpoint it goes on from, and where it saves. */
#ifndef PENTAD_WORKER_CHECKPOINT_RESUME_H
#define PENTAD_WORKER_CHECKPOINT_RESUME_H

#include "worker/checkpoint/candidates.h"
#include "worker/checkpoint/directory.h"
#include "worker/checkpoint/origin.h"
#include "worker/train/trainer.h"

struct pt_resume {
    /* The caller sets these three. `tell` hears what the user should know, on one rank. */
    struct pt_trainer *trainer;
    struct pt_options *options; /* the trainer's, which gain what the checkpoint records */
    void (*tell)(const struct pt_error *note);

    struct pt_origin origin;       /* other ranks than 0 have only its model */
    struct pt_directory directory; /* locked on rank 0 */
    bool named;                    /* by --checkpoint */
    /* Rank 0 decides these for all, since their views of a shared directory can lag. */
    struct pt_candidates candidates;

    /* On rank 0. */
    struct pt_checkpoint then; /* the best candidate, inspected */
    struct pt_lineage lineage;
    struct pt_error inherited; /* a note of the settings that it has supplied */
    bool continues_format_1;   /* that run has left its metrics without its name */
};

/* Every rank calls these three, in this order. The first two change nothing on disk. */

/*
 * Before pt_trainer_plan(): reads --model, locks the directory if it exists, and refuses what
 * cannot be resumed. Sets the trainer's `model` and `resuming`. Close it even if this fails.
 */
int pt_resume_choose(struct pt_resume *resume, struct pt_error *error);

/* After that: refuses another run's starting weights. On rank 0, sets the trainer's position. */
int pt_resume_verify(struct pt_resume *resume, struct pt_error *error);

/* If the run saves: makes and claims the directory, and sets the options' `checkpoint`. */
int pt_resume_claim(struct pt_resume *resume, struct pt_error *error);

/* Puts the trainer where it goes on after that checkpoint, or at the start for NULL. */
void pt_resume_seek(struct pt_trainer *trainer, const struct pt_manifest *then);

/* The manifest that a checkpoint would have now, less its id and checksums. Rank 0's is whole. */
void pt_resume_describe(const struct pt_resume *resume, struct pt_manifest *manifest);

/* On rank 0, after the last save: deletes a default directory that has no checkpoint. */
void pt_resume_withdraw(const struct pt_resume *resume);

void pt_resume_close(struct pt_resume *resume);

#endif
