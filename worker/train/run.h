/* A training run, from its first step or a checkpoint to its last step or a stop. */
#ifndef PENTAD_WORKER_TRAIN_RUN_H
#define PENTAD_WORKER_TRAIN_RUN_H

#include "worker/train/trainer.h"

/* Runs between pt_trainer_plan() and pt_trainer_start(). */
typedef int pt_device_check(struct pt_trainer *trainer, struct pt_error *error);

/* Every rank calls it. If it does not fail, `ending` is PT_OK or PT_RESUMABLE. */
int pt_run(const struct pt_options *options, const struct pt_job *job, struct pt_engine *engine,
           pt_device_check *check_device, enum pt_status *ending, struct pt_error *error);

/* In export_only.c. --export with no --data: from a checkpoint, in one process. */
int pt_export_only(const struct pt_options *options, struct pt_error *error);

#endif
