/* The job that srun runs in. Its variables do not tell of --gres, so slurmctld is asked. */
#ifndef PENTAD_PLUGIN_JOB_H
#define PENTAD_PLUGIN_JOB_H

#include <stdbool.h>

/* All zeros if there is none, or nothing is known of it. */
struct pt_job {
    int gpus_per_node; /* as asked for, which is what its steps inherit; 0 if in another way */
    int gpus, fewest;  /* as allocated: in all, and on any one node */
    int node_count;
    struct pt_job_node {
        int gpus, cpus; /* `cpus` is INT_MAX if unknown */
    } * nodes;
};

void pt_job_read(int id, struct pt_job *job);

/* At most how many tasks `nodes` of its nodes hold, at `per_node` or one for each GPU if fewer. */
int pt_job_room(const struct pt_job *job, int nodes, int per_node, int cpus_per_task);

void pt_job_free(struct pt_job *job);

#endif
