/*
 * Every task joins each round at the store server in srun, which therefore knows who is missing.
 * But srun's host could not send all records to thousands of nodes. So it sends them to the first
 * FAN_OUT, and each node's leader passes them on to FAN_OUT further nodes, through a server of its
 * own. Four hops reach 4,680 nodes.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/rendezvous/store.h"
#include "common/text.h"
#include "launcher/launch/endpoint.h"
#include "launcher/launch/exchange/absence.h"
#include "launcher/launch/exchange/exchange.h"

enum { FAN_OUT = 8 };

/* Where a leader passes the records on. It is rank 0 there, and further nodes follow. */
struct relay {
    char node[PT_HOST_NAME_SIZE], address[INET6_ADDRSTRLEN], port[8], members[16];
};

struct tcp_session {
    struct pt_exchange exchange; /* first, so that one is the other */
    struct pt_invitation invitation;
    const char *name, *srun;
    int node, nodes, timeout;
    FILE *log;

    struct pt_store *all;           /* at srun */
    struct pt_store *source;        /* the relay that feeds this leader; NULL if srun does */
    struct pt_server *relay_server; /* with `onward`: this task's own relay, if it feeds others */
    struct pt_store *onward;
};

static const char *variable_or_empty(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static void report(void *context, const struct pt_error *failure, struct pt_bytes roll)
{
    const struct tcp_session *session = context;
    struct pt_error told = *failure;
    if (roll.size && session->invitation.kind != PT_INVITATION_LOCAL)
        pt_absence_from_roll(roll, variable_or_empty("SLURM_STEP_NODELIST"),
                             variable_or_empty("SLURM_STEP_TASKS_PER_NODE"), session->timeout,
                             &told);
    fprintf(session->log, "pentad: %s\n", told.message);
    fflush(session->log);
}

/* Has srun's server see to the message. If the step has failed already, that failure stands. */
static int give_up(struct tcp_session *session, struct pt_error *error)
{
    if (session->all)
        pt_store_abort(session->all, error);
    error->message[0] = '\0';
    return -1;
}

static int nodes_fed_by(const struct tcp_session *session)
{
    int64_t first = (session->node + INT64_C(1)) * FAN_OUT;
    return (int)pt_max(0, pt_min(FAN_OUT, session->nodes - first));
}

static int join_relay(const struct tcp_session *session, const struct relay *relay, int rank,
                      struct pt_store **store, struct pt_error *error)
{
    int64_t port, members;
    if (!memchr(relay->node, 0, sizeof relay->node) ||
        !memchr(relay->address, 0, sizeof relay->address) || relay->port[sizeof relay->port - 1] ||
        relay->members[sizeof relay->members - 1] ||
        !pt_parse_integer(relay->port, 1, UINT16_MAX, &port) ||
        !pt_parse_integer(relay->members, 1, INT_MAX, &members))
        return pt_fail(error, "a relay's address is damaged; install the same pentad on all nodes");
    struct pt_store_options options = {.served_by = relay->node,
                                       .address = relay->address,
                                       .port = (int)port,
                                       .secret = session->invitation.secret,
                                       .node = session->name,
                                       .rank = rank,
                                       .world = (int)members,
                                       .timeout = session->timeout};
    return pt_store_open(&options, store, error);
}

static const char *key_of(const char *what, int node, char key[32])
{
    snprintf(key, 32, "%s %d", what, node);
    return key;
}

static int open_relay(struct tcp_session *session, const struct pt_request *request,
                      struct relay *relay, struct pt_error *error)
{
    struct pt_server_options options = {.address = relay->address,
                                        .ports = request->ports,
                                        .secret = session->invitation.secret,
                                        .largest_part = PT_STORE_MAX_GATHERED};
    if (pt_endpoint_address(request->interface, false, relay->address, error))
        return pt_request_locate_fault(request, request->interface, error);
    if (pt_server_open(&options, &session->relay_server, error))
        return -1;
    snprintf(relay->node, sizeof relay->node, "%s", session->name);
    snprintf(relay->port, sizeof relay->port, "%d", pt_server_port(session->relay_server));
    snprintf(relay->members, sizeof relay->members, "%d", 1 + nodes_fed_by(session));
    char key[32];
    return pt_store_put(session->all, key_of("relay", session->node, key), relay, sizeof *relay,
                        error);
}

static int join_source(struct tcp_session *session, struct pt_error *error)
{
    struct relay relay;
    char key[32];
    if (pt_store_get(session->all, key_of("relay", session->node / FAN_OUT - 1, key), &relay,
                     sizeof relay, error))
        return -1;
    return join_relay(session, &relay, 1 + session->node % FAN_OUT, &session->source, error);
}

/* The name is random, so that no other step, and no other user, can have taken it. */
static int open_channel(struct tcp_session *session, struct pt_error *error)
{
    struct pt_channel *channel = &session->exchange.channel;
    char random[PT_SECRET_SIZE], key[32];
    if (pt_secret_make(random, error))
        return -1;
    snprintf(channel->name, sizeof channel->name, "pentad-%s", random);
    if (pt_channel_open(channel, session->exchange.local_tasks - 1, error))
        return -1;
    return pt_store_put(session->all, key_of("channel", session->node, key), channel->name,
                        sizeof channel->name, error);
}

static int find_channel(struct tcp_session *session, struct pt_error *error)
{
    struct pt_channel *channel = &session->exchange.channel;
    char key[32];
    int result = pt_store_get(session->all, key_of("channel", session->node, key), channel->name,
                              sizeof channel->name, error);
    channel->name[sizeof channel->name - 1] = '\0';
    return result;
}

/* With the barrier no one waits for a key, so the server need not look for waiters at each put. */
static int build_tree(struct tcp_session *session, const struct pt_request *request,
                      struct pt_error *error)
{
    if (!pt_exchange_leads(&session->exchange))
        return pt_store_barrier(session->all, error) ? -1 : find_channel(session, error);
    bool feeds = nodes_fed_by(session) > 0;
    struct relay own = {0};
    if ((session->exchange.local_tasks > 1 && open_channel(session, error)) ||
        (feeds && open_relay(session, request, &own, error)) ||
        pt_store_barrier(session->all, error) ||
        (session->node >= FAN_OUT && join_source(session, error)))
        return -1;
    return feeds ? join_relay(session, &own, 0, &session->onward, error) : 0;
}

static int cut_short(struct pt_error *error)
{
    return pt_fail(error, "the tasks' records are cut short; install the same pentad on all nodes");
}

/* `records` lasts until the next round. */
static int swap(struct tcp_session *session, struct pt_bytes mine, struct pt_bytes *records,
                struct pt_error *error)
{
    if (pt_store_gather(session->all, mine, session->source ? NULL : records, error))
        return -1;
    if (session->source) {
        struct pt_bytes relayed;
        if (pt_store_gather(session->source, (struct pt_bytes){0}, &relayed, error))
            return -1;
        if (!pt_parts_take(&relayed, records))
            return cut_short(error);
    }
    return session->onward ? pt_store_gather(session->onward, *records, NULL, error) : 0;
}

static int gather(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error)
{
    (void)timeout; /* the servers keep it */
    struct tcp_session *session = (struct tcp_session *)exchange;
    if (!pt_exchange_leads(exchange))
        return pt_store_gather(session->all, (struct pt_bytes){0}, NULL, error)
                   ? give_up(session, error)
                   : 0;
    struct pt_bytes records, record;
    int result = mine.size <= PT_LARGEST_RECORD
                     ? swap(session, pt_blob_bytes(mine), &records, error)
                     : pt_fail(error, "its record has %zu bytes, and at most %d are read; use PMIx",
                               mine.size, PT_LARGEST_RECORD);
    for (int task = 0; !result && task < exchange->tasks; task++)
        result = pt_parts_take(&records, &record) ? pt_blob_copy(record, &all[task], error)
                                                  : cut_short(error);
    return result ? give_up(session, error) : 0;
}

static int await(struct pt_exchange *exchange, pt_awaited *event, void *subject, int timeout,
                 struct pt_error *error)
{
    struct tcp_session *session = (struct tcp_session *)exchange;
    double deadline = pt_now() + timeout;
    if (event(exchange, deadline, subject))
        return 0;
    /* A line ends early only with its task. srun's server has the cause of that, or soon will. */
    if (pt_now() >= deadline || !pt_store_barrier(session->all, error))
        pt_error_set(error, PT_FAILED,
                     "it could not reach its node's other tasks for %d s; check that they share a "
                     "network namespace, or raise timeout=",
                     timeout);
    return give_up(session, error);
}

/* Returns whether all tasks have left in good order. */
static bool leave(struct tcp_session *session)
{
    bool orderly = pt_store_close(session->all);
    if (!orderly && session->source)
        pt_store_abort(session->source, &(struct pt_error){.status = PT_FAILED});
    pt_store_close(session->source);
    pt_server_close(
        session->relay_server); /* its members have all that they need, or need nothing more */
    pt_store_close(session->onward);
    pt_exchange_release(&session->exchange);
    free(session);
    return orderly;
}

static void abort_step(struct pt_exchange *exchange)
{
    struct tcp_session *session = (struct tcp_session *)exchange;
    pt_store_abort(session->all, &(struct pt_error){PT_FAILED, "it gave up on the launch"});
    leave(session);
}

static int close_session(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    (void)timeout;
    if (leave((struct tcp_session *)exchange))
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}

/* All are on one node, where mpirun numbers them. */
static int learn_local_step(struct tcp_session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    if (!pt_getenv_int("OMPI_COMM_WORLD_SIZE", 1, INT_MAX, &exchange->tasks) ||
        !pt_getenv_int("OMPI_COMM_WORLD_RANK", 0, exchange->tasks - 1, &exchange->task))
        return pt_refuse(error, "mpirun did not number this task; -n needs Open MPI's");
    exchange->local_task = exchange->task;
    exchange->local_tasks = exchange->tasks;
    exchange->peers = calloc((size_t)exchange->tasks, sizeof *exchange->peers);
    if (!exchange->peers)
        return pt_out_of_memory(error);
    for (int peer = 0; peer < exchange->tasks; peer++)
        exchange->peers[peer] = peer;
    session->name = "this machine";
    session->srun = PT_LOCAL_RENDEZVOUS_ADDRESS;
    session->nodes = 1;
    return 0;
}

/* For a heterogeneous step, Slurm's numbers count the whole. */
static int learn_step(struct tcp_session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    if (session->invitation.kind == PT_INVITATION_LOCAL)
        return learn_local_step(session, error);
    session->name = variable_or_empty("SLURMD_NODENAME");
    session->srun = variable_or_empty("SLURM_SRUN_COMM_HOST");
    if (!*session->name || !*session->srun ||
        !pt_getenv_int("SLURM_STEP_NUM_TASKS", 1, PT_MAX_WORLD, &exchange->tasks) ||
        !pt_getenv_int("SLURM_PROCID", 0, exchange->tasks - 1, &exchange->task) ||
        !pt_exchange_learn_peers(exchange, variable_or_empty("SLURM_GTIDS")) ||
        !pt_getenv_int("SLURM_STEP_NUM_NODES", 1, PT_MAX_HOSTS, &session->nodes) ||
        !pt_getenv_int("SLURM_NODEID", 0, session->nodes - 1, &session->node))
        return pt_refuse(error, "the variables in which Slurm describes the step are missing or "
                                "changed; leave SLURM_* and SLURMD_* as they are");
    return 0;
}

static int join_rendezvous(struct tcp_session *session, const struct pt_request *request,
                           struct pt_error *error)
{
    bool local = session->invitation.kind == PT_INVITATION_LOCAL;
    struct pt_store_options options = {.served_by = local ? "pentad run" : "srun",
                                       .address = session->srun,
                                       .port = session->invitation.port,
                                       .secret = session->invitation.secret,
                                       .node = session->name,
                                       .rank = session->exchange.task,
                                       .world = session->exchange.tasks,
                                       .timeout = session->timeout,
                                       .report = report,
                                       .context = session};
    if (pt_store_open(&options, &session->all, error) || build_tree(session, request, error))
        return give_up(session, error);
    return 0;
}

int pt_tcp_open(const struct pt_invitation *invitation, const struct pt_request *request, FILE *log,
                struct pt_exchange **exchange, struct pt_error *error)
{
    struct tcp_session *session = malloc(sizeof *session);
    if (!session)
        return pt_out_of_memory(error);
    *session = (struct tcp_session){
        .exchange = {.gather = gather, .await = await, .abort = abort_step, .close = close_session},
        .invitation = *invitation,
        .timeout = pt_request_timeout(request),
        .log = log};
    if (learn_step(session, error) || join_rendezvous(session, request, error)) {
        leave(session);
        return -1;
    }
    *exchange = &session->exchange;
    return 0;
}
