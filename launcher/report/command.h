/* `pentad report`: what became of a training run, from its metrics. */
#ifndef PENTAD_LAUNCHER_REPORT_COMMAND_H
#define PENTAD_LAUNCHER_REPORT_COMMAND_H

#include "common/error.h"

int pt_command_report(int argc, char **argv, struct pt_error *error);

#endif
