/* The backend of a rank that was given no --backend. */
#ifndef PENTAD_WORKER_TRAIN_DEFAULT_BACKEND_H
#define PENTAD_WORKER_TRAIN_DEFAULT_BACKEND_H

#include "common/error.h"

/*
 * PENTAD_BACKEND, else cuda if this rank has an NVIDIA GPU, else cpu. A GPU that cannot be used is
 * a failure, here or when cuda opens. /dev and /sys are sought under `root`, which may be "".
 */
int pt_default_backend(const char *root, const char **name, struct pt_error *error);

#endif
