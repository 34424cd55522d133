/* What is legal but slow about a placement. There is one warning per cause, not per node. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_WARNINGS_H
#define PENTAD_TOPOLOGY_PLACEMENT_WARNINGS_H

#include "common/error.h"

enum { PT_MAX_WARNINGS = 16, PT_WARNING_SIZE = 384 };

/* All zeros is the empty list. */
struct pt_warnings {
    int count;
    char messages[PT_MAX_WARNINGS][PT_WARNING_SIZE]; /* "cause, with the values; fix" */
};

void pt_warn(struct pt_warnings *warnings, const char *format, ...) PT_PRINTF(2, 3);

/* For `strict`: refuses with the first warning, if there is one. */
int pt_warnings_refuse(const struct pt_warnings *warnings, struct pt_error *error);

#endif
