/* Applying the launcher's reply, which common/handoff.h describes, to the calling task. */
#ifndef PENTAD_PLUGIN_REPLY_H
#define PENTAD_PLUGIN_REPLY_H

#include <slurm/spank.h>
#include <stddef.h>

#include "common/error.h"

/* reply[length] is NUL. Overwrites the reply. */
int pt_reply_apply(spank_t spank, char *reply, size_t length, struct pt_error *error);

#endif
