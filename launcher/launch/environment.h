/* What a placed task starts with: its variables and its CPUs. */
#ifndef PENTAD_LAUNCHER_LAUNCH_ENVIRONMENT_H
#define PENTAD_LAUNCHER_LAUNCH_ENVIRONMENT_H

#include <stdio.h>

#include "launcher/launch/step.h"
#include "launcher/process.h"

enum { PT_MAX_VARIABLES = 64 };

/* All zeros changes nothing. */
struct pt_environment {
    int count;
    struct pt_variable {
        char *name;
        char *value; /* NULL to remove it */
    } variables[PT_MAX_VARIABLES];
    struct pt_cpuset cpus; /* empty to leave them as they are */
    bool incomplete;       /* memory ran out */
};

/* Fills in an empty environment, for that task of the caller's node. `needed` is the exchange's. */
int pt_environment_build(const struct pt_step *step, int task, struct pt_setting needed,
                         struct pt_environment *environment, struct pt_error *error);

/* To this process. */
int pt_environment_apply(const struct pt_environment *environment, struct pt_error *error);

/* For the plugin to apply, as common/handoff.h describes. */
void pt_environment_reply(const struct pt_environment *environment, FILE *reply);

/* The inverse, into an empty environment. It writes over the reply. */
int pt_environment_read(struct pt_blob reply, struct pt_environment *environment,
                        struct pt_error *error);

void pt_environment_free(struct pt_environment *environment);

#endif
