/* Whether a rank's memory plan, and what its communicators take, fit on its device. */
#ifndef PENTAD_WORKER_TRAIN_MEMORY_CHECK_H
#define PENTAD_WORKER_TRAIN_MEMORY_CHECK_H

#include "worker/train/trainer.h"

int pt_check_memory(const struct pt_trainer *trainer, struct pt_error *error);

#endif
