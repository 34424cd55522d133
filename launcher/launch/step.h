/* The whole step, put together from its nodes' records, and placed. */
#ifndef PENTAD_LAUNCHER_LAUNCH_STEP_H
#define PENTAD_LAUNCHER_LAUNCH_STEP_H

#include <stdio.h>

#include "launcher/launch/node_records.h"
#include "launcher/process.h"
#include "topology/placement/placement.h"

struct pt_step_node {
    const struct pt_record *leader;
    struct pt_node hardware; /* like nodes share its arrays */
    bool owns_hardware;
    int gpu_count;         /* that its tasks were given between them */
    bool granted;          /* by Slurm */
    struct pt_cpuset cpus; /* that its tasks may use between them */
    bool pretend;          /* described as a machine that it is not */
};

struct pt_step {
    int layers; /* of the model; 0 if there is none */
    int host_count;
    struct pt_host *hosts;            /* in the order of their first tasks */
    struct pt_step_node *nodes;       /* parallel to `hosts` */
    int own;                          /* the caller's host */
    const struct pt_devices *devices; /* of that one */
    struct pt_placement placement;    /* its warnings are all those of the launch */
};

/* The first half of pt_step_place: all but the placement. Free the step even after a failure. */
int pt_step_assemble(const struct pt_spec *spec, const struct pt_census *census,
                     struct pt_step *step, struct pt_error *error);

/*
 * Depends on its arguments alone, so every node gets the same result, or the same failure. The step
 * borrows the census. Free it even after a failure.
 */
int pt_step_place(const struct pt_spec *spec, const struct pt_census *census, struct pt_step *step,
                  struct pt_error *error);

/*
 * Here a task is its position among those of the caller's node. With per-node, this is the first of
 * the ranks that it starts.
 */
int pt_step_rank(const struct pt_step *step, int task);

/* The CPUs to bind a task to, for all of its ranks; empty if it is to stay as it is. */
void pt_step_cpus(const struct pt_step *step, int task, struct pt_cpuset *cpus);

void pt_step_free(struct pt_step *step);

/* With this variable, task 0 prints a line for each host, for `pentad supervise` to read back. */
#define PT_DESCRIBE_VARIABLE "SLURM_PENTAD_DESCRIBE"

void pt_step_print_hosts(const struct pt_step *step, FILE *out);

/* False for any other line; otherwise the caller frees `node`. It writes over the line. */
bool pt_step_read_host(char *line, struct pt_host *host, struct pt_node *node);

/* What a placed task starts with: its variables and its CPUs, as a reply of common/handoff.h. */

/* For that task of the caller's node. `needed` is the exchange's. The caller frees the data. */
int pt_environment_write(const struct pt_step *step, int task, struct pt_env_variable needed,
                         struct pt_blob *environment, struct pt_error *error);

/* To this process, as the plugin would. It writes over the data. */
int pt_environment_apply(struct pt_blob environment, struct pt_error *error);

#endif
