/* A module from another release, for the loader to refuse. */
#include "kernels/backend.h"

const struct pt_backend pentad_backend = {.version = "0.0.0"};
