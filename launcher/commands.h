/*
 * The subcommands of `pentad`. argv[0] is the command's name. Each returns the exit status, or -1
 * after filling in `error`, whose message is empty if all has been said, as by --help.
 */
#ifndef PENTAD_LAUNCHER_COMMANDS_H
#define PENTAD_LAUNCHER_COMMANDS_H

#include "common/error.h"

int pt_command_topo(int argc, char **argv, struct pt_error *error);
int pt_command_plan(int argc, char **argv, struct pt_error *error);
int pt_command_run(int argc, char **argv, struct pt_error *error);
int pt_command_meet(int argc, char **argv, struct pt_error *error);
int pt_command_hostfile(int argc, char **argv, struct pt_error *error);
int pt_command_supervise(int argc, char **argv, struct pt_error *error);
int pt_command_doctor(int argc, char **argv, struct pt_error *error);
int pt_command_report(int argc, char **argv, struct pt_error *error);
int pt_command_sandbox(int argc, char **argv, struct pt_error *error);

#endif
