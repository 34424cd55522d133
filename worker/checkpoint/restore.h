/* Loading a run's checkpoint into any layout, once resume.h has chosen it. */
#ifndef PENTAD_WORKER_CHECKPOINT_RESTORE_H
#define PENTAD_WORKER_CHECKPOINT_RESTORE_H

#include "worker/checkpoint/resume.h"

/*
 * After pt_trainer_start(), on every rank: loads the best candidate that proves sound, if any, and
 * sets aside the checkpoints after it.
 */
int pt_restore(struct pt_resume *resume, struct pt_error *error);

#endif
