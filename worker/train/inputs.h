/* From --data and --eval-data to the trainer's data sets. */
#ifndef PENTAD_WORKER_TRAIN_INPUTS_H
#define PENTAD_WORKER_TRAIN_INPUTS_H

#include "worker/train/trainer.h"

/*
 * Once the trainer has its shard: sets `dataset` and `held_out`. Every rank calls it. It
 * takes as long as tokenizing does, where text has not been through the model's tokenizer yet.
 */
int pt_inputs_open(struct pt_trainer *trainer, struct pt_error *error);

#endif
