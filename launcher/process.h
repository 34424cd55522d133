/* This process's surroundings: programs, its environment, its CPUs, its kin and its node. */
#ifndef PENTAD_LAUNCHER_PROCESS_H
#define PENTAD_LAUNCHER_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/clock.h"
#include "common/cpuset.h"
#include "common/error.h"
#include "topology/fabric/hostlist.h"

/* Looks `name` up as execvp would, and then in the directories of `more`, which may be NULL. */
bool pt_find_program(const char *name, const char *more, char path[PATH_MAX]);

/* Refuses a command that exec would not find, before anything is started for it. */
int pt_check_command(const char *name, struct pt_error *error);

/* Whether the srun on PATH has our options. */
bool pt_srun_has_plugin(void);

/* Becomes the command. Returns only on failure. */
int pt_exec(char *const *command, struct pt_error *error);

struct pt_env_variable {
    const char *name, *value;
};

/* False if the variable is missing, or is no number from `low` to `high`. */
bool pt_getenv_int(const char *name, int low, int high, int *number);

/* Sets those of the variables that the user has not. */
int pt_set_defaults(const struct pt_env_variable *settings, int count, struct pt_error *error);

/* Keeps `ranks` processes, all on this machine, from fighting over its CPUs. */
int pt_share_machine(int ranks, struct pt_error *error);

/* Removes every variable whose name starts like this. */
void pt_unset_prefixed(const char *prefix);

enum { PT_SIGNALLED = 128 }; /* a shell adds it to the signal that has ended a command */

int pt_shell_status(int wait_status);

/* The number on a line of /proc/PID/status, such as "PPid:"; or 0. */
unsigned long long pt_process_status(pid_t pid, const char *name, int base);
pid_t pt_parent_of(pid_t pid);

/* Returns how many got the signal. With `whole_groups`, so do the process groups that they lead. */
int pt_signal_children(pid_t parent, int number, bool whole_groups);

/* Slurm's name for this node where it is known, since several nodes may share a host name. */
void pt_node_name(char name[PT_HOST_NAME_SIZE]);

/* Puts that name for each %n. */
void pt_expand_node_name(const char *pattern, const char *name, char path[PATH_MAX]);

/* Likewise for node=. A link that leads to no file names a preset, so %n can choose among those. */
void pt_expand_node_description(const char *pattern, const char *name, char what[PATH_MAX]);

#endif
