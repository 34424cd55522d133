/* The job's nodes, and what slurmctld says of the job. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_ALLOCATION_H
#define PENTAD_LAUNCHER_SUPERVISE_ALLOCATION_H

#include <stdbool.h>
#include <sys/types.h>

#include "launcher/supervise/child.h"
#include "topology/fabric/hostlist.h"

/* Each is a bit, so that several can be asked for. */
enum pt_node_role {
    PT_NODE_SPARE = 1 << 0,
    PT_NODE_WORKING = 1 << 1,
    PT_NODE_SUSPECT = 1 << 2, /* the latest failure names it, and it is yet to be probed */
    PT_NODE_BLAMED = 1 << 3,  /* it answers, but a rank failed there */
    PT_NODE_LOST = 1 << 4,
    PT_NODE_RETIRED = 1 << 5, /* blamed or lost before the latest start */
    PT_NODE_QUIET = 1 << 6,   /* working, but in a failed step srun has reported no exit from it */
    PT_NODE_USABLE = PT_NODE_SPARE | PT_NODE_WORKING,
};

enum pt_job_state {
    PT_JOB_RUNNING,
    PT_JOB_OUT_OF_TIME,
    PT_JOB_ENDING, /* it is cancelled, or Slurm is requeueing it */
};

struct pt_allocation {
    const char *job;
    struct pt_held_signals signals;
    enum pt_job_state state;
    char *excluded;           /* the job's --exclude, or "" */
    struct pt_hostlist nodes; /* those that it had at first */
    struct pt_name *by_name;
    enum pt_node_role *roles;
};

/* Starts to hold signals. Close it even if this fails. */
int pt_allocation_open(struct pt_allocation *allocation, struct pt_error *error);
void pt_allocation_close(struct pt_allocation *allocation);

/* Renews the state, waiting for slurmctld if need be. Nodes that the job no longer has are lost. */
int pt_allocation_refresh(struct pt_allocation *allocation, struct pt_error *error);

/* The index of a node, or -1. */
int pt_allocation_find(const struct pt_allocation *allocation, const char *name);

int pt_allocation_count(const struct pt_allocation *allocation, unsigned roles);

/* A hostlist, which may be "", for the caller to free. NULL if memory ran out. */
char *pt_allocation_list(const struct pt_allocation *allocation, unsigned roles);

/* Gives all nodes of one role another. */
void pt_allocation_recast(struct pt_allocation *allocation, enum pt_node_role from,
                          enum pt_node_role to);

/* Gives a role to those nodes of a hostlist that have one of `roles`. */
void pt_allocation_assign(struct pt_allocation *allocation, const char *hostlist, unsigned roles,
                          enum pt_node_role role);

enum { PT_STEP_ID_SIZE = 48 };

/* "JOB.STEP" of the srun that had this process id; "" if slurmctld knows that step to be over. */
void pt_allocation_find_step(const struct pt_allocation *allocation, pid_t srun,
                             char step[PT_STEP_ID_SIZE]);

/* Sends SIGTERM to that step's tasks. */
int pt_allocation_terminate_step(const struct pt_allocation *allocation, pid_t srun,
                                 struct pt_error *error);

/* `excluded` is a hostlist, or "". */
int pt_allocation_requeue(const struct pt_allocation *allocation, const char *excluded,
                          struct pt_error *error);

#endif
