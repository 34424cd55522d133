/* Where the running program is, and where the rest of its installation is. */
#ifndef PENTAD_COMMON_INSTALLATION_H
#define PENTAD_COMMON_INSTALLATION_H

#include <limits.h>

#include "common/error.h"

/* The absolute path of the running program. */
int pt_own_path(char path[PATH_MAX], struct pt_error *error);

/*
 * Writes the path that is to the running program's directory as `configured` is to `bindir`, so
 * that an installation works wherever it is staged or moved. It is `configured` if that cannot be
 * told.
 */
const char *pt_relocate(const char *bindir, const char *configured, char path[PATH_MAX]);

#endif
