/* How the doctor's tasks talk: each reports to task 0, which tells all what follows. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_CIRCLE_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_CIRCLE_H

#include "common/rendezvous/store.h"
#include "launcher/launch/exchange.h"
#include "topology/fabric/hostlist.h"

/*
 * A step's exchange serves one meeting, and placing the tasks uses that up. So placed tasks meet
 * as a program's ranks do, at MASTER_ADDR, and are numbered by rank.
 */
struct pt_circle {
    int task, tasks;
    int leader, local_tasks;      /* the first task on this node, and how many are there */
    char node[PT_HOST_NAME_SIZE]; /* empty outside a step */
    int timeout, round;
    struct pt_store *store;       /* if the tasks are placed */
    struct pt_exchange *exchange; /* if not */
};

/* Whether the plugin or `pentad run` has given this task its place. */
bool pt_circle_is_placed(void);

/* These leave the message empty if another task, or another thread, has told it. */
int pt_circle_open(const struct pt_request *request, bool in_step, struct pt_circle *circle,
                   struct pt_error *error);

/*
 * Returns once every task has called it. On task 0, all[tasks] then has what each gave, until
 * pt_circle_free_blobs; on the others `all` is NULL. Unless the tasks are placed, only leaders
 * are heard.
 */
int pt_circle_collect(struct pt_circle *circle, struct pt_blob mine, struct pt_blob **all,
                      struct pt_error *error);
void pt_circle_free_blobs(const struct pt_circle *circle, struct pt_blob *all);

/* Gives every task the `size` bytes that task 0 has in `word`. At most PT_STORE_MAX_VALUE. */
int pt_circle_announce(struct pt_circle *circle, void *word, size_t size, struct pt_error *error);

int pt_circle_close(struct pt_circle *circle, struct pt_error *error);

/* In place of closing, after a failure: tells of it, and ends the step. */
void pt_circle_abort(struct pt_circle *circle, struct pt_error *failure);

#endif
