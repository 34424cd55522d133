/* A module from another release or build, for the loader to refuse. */
#include "kernels/backend.h"

#ifndef OLD_VERSION
#define OLD_VERSION "0.0.0"
#endif

const struct pt_backend pentad_backend = {.version = OLD_VERSION, .operations = "fill "};
