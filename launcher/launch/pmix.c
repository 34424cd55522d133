/*
 * Only a node's leader puts and gets. The others join the fences, since Slurm cannot fence a
 * subset, and put a key only if the launch is slow, so that a roll call would find them.
 */
#include "launcher/launch/pmix.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/system.h"
#include "launcher/launch/bundle.h"
#include "launcher/launch/pmix_client.h"
#include "launcher/launch/roll_call.h"

#define ARRIVAL_KEY "pentad.arrival"

/* The launch is slow after this part of the timeout. */
enum { SLOW_DIVISOR = 8 };

struct session {
    struct pt_exchange exchange; /* first, so that one is the other */
    struct pt_pmix_client pmix;
    struct pt_roll_call *roll_call; /* NULL until one is needed */
    bool announced;
    int rounds;    /* that are over; the first is the arrival */
    bool *follows; /* [tasks] on a leader: those known not to lead */
};

static int announce(struct session *session, struct pt_error *error)
{
    if (session->announced)
        return 0;
    session->announced = true;
    return pt_pmix_put(ARRIVAL_KEY, (struct pt_blob){(char[]){1}, 1}, error);
}

/* A death looks like a delay to the other nodes, so all keep to the same deadlines. */
static bool sit_out(struct pt_exchange *exchange, pt_awaited *event, void *subject, double deadline)
{
    if (event(exchange, deadline, subject))
        return true;
    while (pt_now() < deadline)
        poll(NULL, 0, PT_TICK_MS);
    return false;
}

/*
 * Past the deadline one task is to speak and end the step, and the others wait for that. The
 * speaker may have come as late as now, so they allow it a whole timeout. After the arrival it is
 * the first task that has slow work to do, so the last one speaks.
 */
static int await(struct pt_exchange *exchange, pt_awaited *event, void *subject, int timeout,
                 struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    bool arriving = session->rounds == 0;
    double began = pt_now();
    if (event(exchange, began + (double)timeout / SLOW_DIVISOR, subject))
        return 0;
    if (arriving && announce(session, error))
        return -1;
    if (sit_out(exchange, event, subject, began + timeout))
        return 0;
    if (arriving && !session->roll_call &&
        pt_roll_call(&session->pmix.self, exchange->tasks, ARRIVAL_KEY, timeout,
                     &session->roll_call, error))
        return -1;
    if ((arriving || exchange->task != exchange->tasks - 1) &&
        sit_out(exchange, event, subject, pt_now() + timeout + PT_ROLL_CALL_SECONDS))
        return 0;
    if (pt_pmix_check_fence(&session->pmix, error))
        return -1;
    return pt_fail(error,
                   "the launch stalled for over %d s, though every task had arrived; check "
                   "the nodes and the report's file system, or raise timeout=",
                   timeout);
}

static bool is_fenced(struct pt_exchange *exchange, double deadline, void *subject)
{
    (void)subject;
    double left = deadline - pt_now();
    return pt_latch_wait(&((struct session *)exchange)->pmix.fenced, left > 0 ? left : 0);
}

/* Every later fence carries a value again, so only the first names the node's other tasks. */
static int put_bundle(const struct session *session, const char *key, struct pt_blob mine,
                      struct pt_error *error)
{
    const struct pt_exchange *exchange = &session->exchange;
    struct pt_blob bundle;
    if (pt_bundle_pack(exchange->peers, session->rounds ? 1 : exchange->local_tasks,
                       pt_blob_bytes(mine), &bundle, error))
        return -1;
    int result = pt_pmix_put(key, bundle, error);
    free(bundle.data);
    return result;
}

/* A leader is its node's first task, so a task that no bundle has named yet is the next. */
static int get_bundles(struct session *session, const char *key, struct pt_blob *all,
                       struct pt_error *error)
{
    int tasks = session->exchange.tasks, result = 0;
    for (int task = 0; !result && task < tasks; task++) {
        if (session->follows[task])
            continue;
        struct pt_blob bundle = {0};
        if (pt_pmix_get(&session->pmix, task, key, &bundle, error) ||
            pt_bundle_unpack(pt_blob_bytes(bundle), task, session->follows, tasks, &all[task],
                             error))
            result = -1;
        free(bundle.data);
    }
    return result;
}

static int gather(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    bool leads = pt_exchange_leads(exchange);
    pmix_key_t key;
    snprintf(key, sizeof key, "pentad.%d", session->rounds);
    if (leads && put_bundle(session, key, mine, error))
        return -1;
    pt_pmix_start_fence(&session->pmix);
    if (await(exchange, is_fenced, NULL, timeout, error))
        return -1;
    session->rounds++;
    return leads ? get_bundles(session, key, all, error) : 0;
}

/* The session stays, since PMIx may yet call back. */
static void abort_step(struct pt_exchange *exchange)
{
    (void)exchange;
    PMIx_Abort(PT_FAILED, NULL, NULL, 0);
}

static int release_node(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    double deadline = pt_now() + timeout;
    struct pt_bytes nothing;
    for (int other = 0, position; other < exchange->gate.others; other++)
        if (!pt_gate_collect(&exchange->gate, other, deadline, &position, &nothing))
            return pt_fail(error,
                           "a task on the node of task %d died, or did not finish launching within "
                           "%d s; check that node, or raise timeout= in the layout",
                           exchange->task, timeout);
    pt_gate_share(&exchange->gate, &(struct pt_blob){0}, 1);
    return 0;
}

/* A leader that fails says why, before this deadline. */
static int await_release(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    struct pt_bytes nothing = {0};
    pt_gate_hand_in(&exchange->gate, exchange->local_task, nothing);
    if (pt_gate_await(&exchange->gate, pt_now() + 2.0 * timeout, &nothing))
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}

static void free_session(struct session *session)
{
    pt_pmix_disconnect(&session->pmix);
    pt_exchange_release(&session->exchange);
    pt_roll_call_free(session->roll_call);
    free(session->follows);
    free(session);
}

/*
 * A server that sees one client leave while another task is already in MPI_Init takes the first for
 * a casualty, and the job crashes. So no task starts until all on its node have finalized.
 */
static int close_session(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    pt_pmix_disconnect(&session->pmix);
    int result = pt_exchange_leads(exchange) ? release_node(exchange, timeout, error)
                                             : await_release(exchange, timeout, error);
    free_session(session);
    return result;
}

/* The server's address tells this step from any other on the node, even of another cluster. */
static void name_gate(struct pt_exchange *exchange)
{
    static const char address[] = "PMIX_SERVER_URI", space[] = "PMIX_NAMESPACE=";
    uint64_t sum = 0; /* which does not depend on the variables' order */
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, address, sizeof address - 1) != 0 &&
            strncmp(*entry, space, sizeof space - 1) != 0)
            continue;
        uint64_t hash = 0;
        for (const char *letter = *entry; *letter; letter++)
            hash = pt_mix64(hash ^ (unsigned char)*letter);
        sum += hash;
    }
    snprintf(exchange->gate.name, sizeof exchange->gate.name, "pentad-%016" PRIx64 "-%d", sum,
             exchange->leader);
}

static int join(struct session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    if (pt_pmix_connect(&session->pmix, error) ||
        pt_pmix_learn_step(&session->pmix, exchange, error))
        return -1;
    name_gate(exchange);
    if (!pt_exchange_leads(exchange))
        return 0;
    session->follows = calloc((size_t)exchange->tasks, sizeof *session->follows);
    if (!session->follows)
        return pt_out_of_memory(error);
    return pt_gate_open(&exchange->gate, exchange->local_tasks - 1, error)
               ? -1
               : announce(session, error);
}

int pt_pmix_open(struct pt_exchange **exchange, struct pt_error *error)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return pt_out_of_memory(error);
    session->exchange = (struct pt_exchange){.needed = PT_PMIX_PLAIN_STORE,
                                             .gather = gather,
                                             .await = await,
                                             .abort = abort_step,
                                             .close = close_session};
    if (join(session, error)) {
        free_session(session);
        return -1;
    }
    *exchange = &session->exchange;
    return 0;
}
