/* How the tasks of a step tell each other things before any of them starts. */
#ifndef PENTAD_LAUNCHER_LAUNCH_EXCHANGE_EXCHANGE_H
#define PENTAD_LAUNCHER_LAUNCH_EXCHANGE_EXCHANGE_H

#include <stddef.h>
#include <stdio.h>

#include "common/error.h"
#include "common/rendezvous/bytes.h"
#include "common/rendezvous/protocol.h"
#include "common/rendezvous/server.h"
#include "launcher/launch/request.h"
#include "launcher/process.h"

#define PT_SLURM_NAMESPACE "slurm.pmix." /* how a step's name in PMIx starts */

/*
 * Connects each task of a node to its leader, through a socket in the abstract namespace, which
 * leaves nothing behind. Starts zeroed, but for the name. Deadlines are on pt_now()'s clock.
 */
struct pt_channel {
    char name[64]; /* the same on all of the node's tasks, and in no other step */
    bool has_fd;
    int fd;               /* the leader's listener, or another task's line */
    int others, admitted; /* these three on the leader */
    struct pt_channel_line {
        int fd;
        int position; /* of its task on the node, once that has handed something in */
    } * lines;
    struct pt_inbox inbox;
};

struct pt_exchange;

/* What a task waits for. Returns whether it has come by the deadline; may be called again. */
typedef bool pt_awaited(struct pt_exchange *exchange, double deadline, void *subject);

/*
 * Tasks are numbered by whatever started them. Ranks come later, from the placement.
 *
 * A node's first task is its leader, and speaks for it to the other nodes. Every task makes the
 * same calls in the same order, starting with pt_exchange_collect. If the others have not come in
 * `timeout` seconds, one task names them, in its error or straight to the log. After a failure only
 * abort may follow. The caller frees the data that it is given, even then.
 */
struct pt_exchange {
    int task, tasks;
    int leader;
    int local_task, local_tasks; /* the position among this node's tasks, and their number */
    int *peers;                  /* [local_tasks] those tasks, in rising order */
    struct pt_env_variable
        needed; /* by the task's program, after this exchange; the name may be NULL */
    struct pt_channel channel;

    /*
     * Gives every leader what each leader passed, in all[tasks], where the other tasks' entries
     * stay empty. Those tasks only wait, and their arguments are not used.
     */
    int (*gather)(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error);

    /* For what is to come through the channel. */
    int (*await)(struct pt_exchange *exchange, pt_awaited *event, void *subject, int timeout,
                 struct pt_error *error);

    /* Ends every task of the step, and perhaps the caller. */
    void (*abort)(struct pt_exchange *exchange);

    /* Every task calls it, after at least one gather. Frees the exchange. */
    int (*close)(struct pt_exchange *exchange, int timeout, struct pt_error *error);
};

static inline bool pt_exchange_leads(const struct pt_exchange *exchange)
{
    return exchange->task == exchange->leader;
}

/*
 * Opens the exchange that this step has. If there is none, all tasks fail, and the message is empty
 * on all but the first.
 */
int pt_exchange_open(const struct pt_request *request, FILE *log, struct pt_exchange **exchange,
                     struct pt_error *error);

/* Gives the leader what each task of its node passed, in ours[local_tasks]. */
int pt_exchange_collect(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *ours,
                        int timeout, struct pt_error *error);

/*
 * Gives each task of a node its own of the leader's parts; or if `count` is 1, the only one.
 * `mine` lasts as long as the parts, and until the next call.
 */
int pt_exchange_scatter(struct pt_exchange *exchange, const struct pt_blob *parts, int count,
                        struct pt_bytes *mine, int timeout, struct pt_error *error);

/* The rest is for an implementation, whose exchange starts zeroed. */

/* Once `task` is set. `peers` lists its node's tasks, as in "4,5,6,7". False if not among them. */
bool pt_exchange_learn_peers(struct pt_exchange *exchange, const char *peers);

/* Returns once all of this node's tasks have called it. */
int pt_exchange_node_barrier(struct pt_exchange *exchange, int timeout, struct pt_error *error);

/* Frees all but the struct itself. */
void pt_exchange_release(struct pt_exchange *exchange);

/* On the leader, for so many others. */
int pt_channel_open(struct pt_channel *channel, int others, struct pt_error *error);

/* Over PMIx, under srun --mpi=pmix or mpirun. Once closed, it leaves PMIx as MPI_Init needs it. */
int pt_pmix_open(struct pt_exchange **exchange, struct pt_error *error);

/*
 * Over the store, for Slurm steps without PMIx and for `pentad run -n`. Returns once all tasks have
 * come. One task writes a failure of the exchange to `log`, and srun then ends the step; so here
 * and in the exchange's calls, such an error has no message.
 */
int pt_tcp_open(const struct pt_invitation *invitation, const struct pt_request *request, FILE *log,
                struct pt_exchange **exchange, struct pt_error *error);

#endif
