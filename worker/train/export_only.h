/* --export with no --data: from a checkpoint, in one process. */
#ifndef PENTAD_WORKER_TRAIN_EXPORT_ONLY_H
#define PENTAD_WORKER_TRAIN_EXPORT_ONLY_H

#include "worker/options.h"

int pt_export_only(const struct pt_options *options, struct pt_error *error);

#endif
