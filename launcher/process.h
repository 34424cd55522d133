/* This process's surroundings: programs, its environment and its CPUs. */
#ifndef PENTAD_LAUNCHER_PROCESS_H
#define PENTAD_LAUNCHER_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <time.h>

#include "common/clock.h"
#include "common/error.h"
#include "topology/node/cpuset.h"

/* Looks `name` up as execvp would, and then in the directories of `more`, which may be NULL. */
bool pt_find_program(const char *name, const char *more, char path[PATH_MAX]);

/* Refuses a command that exec would not find, before anything is started for it. */
int pt_check_command(const char *name, struct pt_error *error);

/* Becomes the command. Returns only on failure. */
int pt_exec(char *const *command, struct pt_error *error);

struct pt_setting {
    const char *name, *value;
};

/* Sets those of the variables that the user has not. */
int pt_set_defaults(const struct pt_setting *settings, int count, struct pt_error *error);

/* Keeps `ranks` processes, all on this machine, from fighting over its CPUs. */
int pt_share_machine(int ranks, struct pt_error *error);

/* Removes every variable whose name starts like this. */
void pt_unset_prefixed(const char *prefix);

/* The CPUs that this process may run on; empty if that cannot be told. */
void pt_get_affinity(struct pt_cpuset *cpus);

/* Returns false and sets errno on failure. */
bool pt_set_affinity(const struct pt_cpuset *cpus);

#endif
