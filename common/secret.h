/* What a step's tasks know and no one else does. */
#ifndef PENTAD_COMMON_SECRET_H
#define PENTAD_COMMON_SECRET_H

#include "common/error.h"

enum { PT_SECRET_SIZE = 33 }; /* 128 random bits in hex, and a NUL */

int pt_secret_make(char secret[PT_SECRET_SIZE], struct pt_error *error);

#endif
