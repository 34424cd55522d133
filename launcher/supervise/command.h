/* The user's srun command, and how it is fitted to some of the job's nodes. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_COMMAND_H
#define PENTAD_LAUNCHER_SUPERVISE_COMMAND_H

#include "topology/layout/spec.h"

struct pt_srun_command {
    char *const *words;
    int count;
    int srun;         /* the index of that word, which may follow a wrapper such as `pentad meet` */
    bool runs_worker; /* pentad-train */
    bool has_layout;
    struct pt_spec spec;  /* the defaults if there is none */
    const char *model;    /* the layout's, or NULL */
    bool has_size;        /* it counts its own nodes or tasks, and so cannot run on fewer */
    int tasks_per_node;   /* 0 if that is left to the plugin or to Slurm */
    int gpus_per_node;    /* as the command or the job asks; 0 if neither does */
    bool job_counts_gpus; /* with --gpus, which is for all of its nodes */
};

/* For a step on `step_nodes` of the job's. Refuses a command that picks its own nodes. */
int pt_srun_command_read(struct pt_srun_command *command, char *const *words, int step_nodes,
                         struct pt_error *error);

/* In a child, just before it becomes srun: has the job's variables speak of that many nodes. */
void pt_srun_command_resize_job(const struct pt_srun_command *command, int nodes);

#endif
