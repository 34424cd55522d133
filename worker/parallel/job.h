/* This process's place in the job, as the launcher left it in the environment. */
#ifndef PENTAD_WORKER_PARALLEL_JOB_H
#define PENTAD_WORKER_PARALLEL_JOB_H

#include "common/rendezvous/store.h"
#include "kernels/collective.h"
#include "topology/layout/spec.h"

struct pt_job {
    struct pt_spec spec; /* resolved */
    int rank;
    char node[PT_STORE_MAX_KEY + 1];
    int timeout; /* seconds: the layout's, or the default */
    struct pt_device_options local;
    const char *layout_model; /* the model that the layout was checked against, or NULL */
    struct pt_store *store;
    struct pt_rendezvous rendezvous;
};

/*
 * Meets the other ranks; with no layout there are none. `on_failure` is the store's. Even if this
 * fails, `rank` is this task's number as far as any launcher tells, so that one task can report.
 */
int pt_job_join(struct pt_job *job, void (*on_failure)(const struct pt_error *, bool report),
                struct pt_error *error);
void pt_job_leave(struct pt_job *job);

/* In a Slurm job, adds to a PT_FAILED error that this rank's node is to blame. Returns -1. */
int pt_job_blame_node(const struct pt_job *job, struct pt_error *error);

#endif
