/* How the doctor's tasks talk: each reports to task 0, which tells all what follows. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_SESSION_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_SESSION_H

#include "common/rendezvous/store.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/findings.h"
#include "launcher/launch/exchange/exchange.h"
#include "topology/fabric/hostlist.h"

/*
 * A step's exchange serves one rendezvous, and placing the tasks uses that up. So placed tasks have
 * theirs at MASTER_ADDR, as a program's ranks do, and are numbered by rank.
 */
struct pt_doctor_session {
    const struct pt_doctor_options *options;
    struct pt_request request;    /* with the layout, if the tasks are placed */
    int timeout;                  /* seconds, for each piece of work; the request's is longer */
    struct pt_findings *findings; /* of the whole step; only task 0 adds any */

    /* The rest is for pt_session_open to fill in. */
    int task, tasks;
    int leader, local_tasks;      /* the first task on this node, and how many are there */
    char node[PT_HOST_NAME_SIZE]; /* empty outside a step */
    int round;
    struct pt_store *store;       /* if the tasks are placed */
    struct pt_exchange *exchange; /* if not */
};

/* Whether the plugin or `pentad run` has given this task its place. */
bool pt_session_is_placed(void);

/* These leave the message empty if another task, or another thread, has told it. */
int pt_session_open(struct pt_doctor_session *session, bool in_step, struct pt_error *error);

/*
 * Returns once every task has called it. On task 0, all[tasks] then has what each gave, until
 * pt_blobs_free; on the others `all` is NULL. Unless the tasks are placed, only leaders
 * are heard.
 */
int pt_session_collect(struct pt_doctor_session *session, struct pt_blob mine, struct pt_blob **all,
                       struct pt_error *error);

/* Gives every task the `size` bytes that task 0 has in `word`. At most PT_STORE_MAX_VALUE. */
int pt_session_announce(struct pt_doctor_session *session, void *word, size_t size,
                        struct pt_error *error);

int pt_session_close(struct pt_doctor_session *session, struct pt_error *error);

/* In place of closing, after a failure: tells of it, and ends the step. */
void pt_session_abort(struct pt_doctor_session *session, struct pt_error *failure);

static inline bool pt_session_leads_node(const struct pt_doctor_session *session)
{
    return session->task == session->leader;
}

/*
 * A round of the survey. Every task calls it, with what it has found or with NULL. Task 0 gets
 * the reports, and has their findings merged into the step's. Free them even after a failure.
 */
int pt_session_hand_in(struct pt_doctor_session *session, const struct pt_findings *found,
                       struct pt_node_reports *reports, struct pt_error *error);

/* The surveys, which every task calls. */

/* Whether the nodes share a directory, and how fast each writes and reads it. */
int pt_survey_directory(struct pt_doctor_session *session, struct pt_error *error);

/* How fast the collectives run in each group of the step's layout. */
int pt_survey_links(struct pt_doctor_session *session, struct pt_error *error);

#endif
