/*
 * In srun, which answers SIGTERM, SIGHUP and Ctrl-C by killing its tasks. For pentad-train, which
 * would save first, they are passed on instead. SIGQUIT and a repeated Ctrl-C still kill.
 */
#ifndef PENTAD_PLUGIN_FORWARD_H
#define PENTAD_PLUGIN_FORWARD_H

#include <slurm/spank.h>

#include "common/error.h"

/* Before srun resets the signals that it inherited as ignored. */
void pt_forward_prepare(void);

/* Once the step exists. It does nothing for any other command. */
int pt_forward_start(spank_t spank, struct pt_error *error);
void pt_forward_stop(void);

#endif
