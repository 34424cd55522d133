/*
 * Each put and get is a round trip to the node's server. So only a node's leader makes them, with
 * one bundle for all of its tasks, which reach it through the gate. The others join the fences, and
 * put a key only if the launch is slow, so that a roll call would find them.
 */
#include "launcher/step/pmix.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/store/system.h"
#include "launcher/step/bundle.h"
#include "launcher/step/gate.h"
#include "launcher/step/pmix_client.h"
#include "launcher/step/roll_call.h"

#define ARRIVAL_KEY "pentad.arrival"

/* The launch is slow after this part of the timeout. */
enum { SLOW_DIVISOR = 8 };

struct session {
    struct pt_exchange exchange; /* first, so that one is the other */
    struct pt_pmix_client pmix;
    struct pt_gate gate;
    struct pt_roll_call *roll_call; /* NULL until one is needed */
    bool announced;
    int round; /* from 1; the first is the arrival */
    double round_began;
};

/* What a task waits for. Returns whether it has come by the deadline; may be called again. */
typedef bool awaited(struct session *session, double deadline, void *subject);

static bool leads(const struct session *session)
{
    return session->exchange.task == session->exchange.leader;
}

static int announce(struct session *session, struct pt_error *error)
{
    if (session->announced)
        return 0;
    session->announced = true;
    return pt_pmix_put(ARRIVAL_KEY, (struct pt_blob){(char[]){1}, 1}, error);
}

/* A death looks like a delay to the other nodes, so all keep to the same deadlines. */
static bool sit_out(struct session *session, awaited *event, void *subject, double deadline)
{
    if (event(session, deadline, subject))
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
static int await(struct session *session, awaited *event, void *subject, int timeout,
                 struct pt_error *error)
{
    const struct pt_exchange *exchange = &session->exchange;
    bool arriving = session->round == 1;
    if (event(session, session->round_began + (double)timeout / SLOW_DIVISOR, subject))
        return 0;
    if (arriving && announce(session, error))
        return -1;
    if (sit_out(session, event, subject, session->round_began + timeout))
        return 0;
    if (arriving && !session->roll_call &&
        pt_roll_call(&session->pmix.self, exchange->tasks, ARRIVAL_KEY, timeout,
                     &session->roll_call, error))
        return -1;
    if ((arriving || exchange->task != exchange->tasks - 1) &&
        sit_out(session, event, subject, pt_now() + timeout + PT_ROLL_CALL_SECONDS))
        return 0;
    if (pt_pmix_check_fence(&session->pmix, error))
        return -1;
    return pt_fail(error,
                   "the launch stalled for over %d s, though every task had arrived; check "
                   "the nodes and the report's file system, or raise timeout=",
                   timeout);
}

struct delivery {
    int other;
    struct pt_frame frame;
};

static bool is_handed_in(struct session *session, double deadline, void *subject)
{
    struct delivery *delivery = subject;
    return pt_gate_collect(&session->gate, delivery->other, deadline, &delivery->frame);
}

static bool is_fenced(struct session *session, double deadline, void *subject)
{
    (void)subject;
    double left = deadline - pt_now();
    return pt_latch_wait(&session->pmix.fenced, left > 0 ? left : 0);
}

static bool is_open(struct session *session, double deadline, void *subject)
{
    (void)subject;
    return pt_gate_enter(&session->gate, deadline);
}

static bool is_shared(struct session *session, double deadline, void *subject)
{
    return pt_gate_await(&session->gate, deadline, subject);
}

static int collect(struct session *session, int timeout, struct pt_blob *bundle,
                   struct pt_error *error)
{
    for (struct delivery next = {0}; next.other < session->gate.others; next.other++)
        if (await(session, is_handed_in, &next, timeout, error) ||
            pt_bundle_add(bundle, (int)next.frame.number,
                          (struct pt_bytes){next.frame.value, next.frame.size}, error))
            return -1;
    return 0;
}

static int swap_bundles(struct session *session, struct pt_blob ours, struct pt_blob *all,
                        int timeout, struct pt_error *error)
{
    struct pt_pmix_client *pmix = &session->pmix;
    pmix_key_t key;
    snprintf(key, sizeof key, "pentad.round%d", session->round);
    if (pt_pmix_put(key, ours, error))
        return -1;
    pt_pmix_start_fence(pmix);
    int result = await(session, is_fenced, NULL, timeout, error);
    /* A leader is its node's first task, so a task that no bundle has covered yet is the next. */
    for (int task = 0; !result && task < session->exchange.tasks; task++) {
        if (all[task].data)
            continue;
        struct pt_blob bundle = {0};
        result = pt_pmix_get(pmix, task, key, &bundle, error);
        if (!result)
            result = pt_bundle_unpack((struct pt_bytes){bundle.data, bundle.size}, all,
                                      session->exchange.tasks, error);
        free(bundle.data);
    }
    return result;
}

static int gather_for_node(struct session *session, struct pt_bytes mine, struct pt_blob *all,
                           int timeout, struct pt_error *error)
{
    struct pt_blob ours = {0}, whole = {0};
    bool failed = pt_bundle_add(&ours, session->exchange.task, mine, error) ||
                  collect(session, timeout, &ours, error) ||
                  swap_bundles(session, ours, all, timeout, error) ||
                  pt_bundle_pack(all, session->exchange.tasks, &whole, error);
    if (!failed)
        pt_gate_share(&session->gate, (struct pt_bytes){whole.data, whole.size});
    free(ours.data);
    free(whole.data);
    return failed ? -1 : 0;
}

static void hand_in(struct session *session, struct pt_blob mine)
{
    pt_gate_hand_in(&session->gate, &(struct pt_frame){.type = PT_FRAME_GATHER,
                                                       .number = (uint32_t)session->exchange.task,
                                                       .value = mine.data,
                                                       .size = mine.size});
}

static int gather(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    session->round++;
    session->round_began = pt_now();
    if (leads(session))
        return gather_for_node(session, (struct pt_bytes){mine.data, mine.size}, all, timeout,
                               error);

    struct pt_bytes whole;
    if (session->round == 1 && await(session, is_open, NULL, timeout, error))
        return -1;
    hand_in(session, mine);
    pt_pmix_start_fence(&session->pmix);
    if (await(session, is_fenced, NULL, timeout, error) ||
        await(session, is_shared, &whole, timeout, error))
        return -1;
    return pt_bundle_unpack(whole, all, exchange->tasks, error);
}

/* The session stays, since PMIx may yet call back. */
static void abort_step(struct pt_exchange *exchange)
{
    (void)exchange;
    PMIx_Abort(PT_FAILED, NULL, NULL, 0);
}

static int release_node(struct session *session, int timeout, struct pt_error *error)
{
    double deadline = pt_now() + timeout;
    struct pt_frame frame;
    for (int other = 0; other < session->gate.others; other++)
        if (!pt_gate_collect(&session->gate, other, deadline, &frame))
            return pt_fail(error,
                           "a task on the node of task %d died, or did not finish launching within "
                           "%d s; check that node, or raise timeout= in the layout",
                           session->exchange.task, timeout);
    pt_gate_share(&session->gate, (struct pt_bytes){0});
    return 0;
}

/* A leader that fails says why, before this deadline. */
static int await_release(struct session *session, int timeout, struct pt_error *error)
{
    struct pt_bytes nothing;
    hand_in(session, (struct pt_blob){0});
    if (pt_gate_await(&session->gate, pt_now() + 2.0 * timeout, &nothing))
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}

static void free_session(struct session *session)
{
    pt_pmix_disconnect(&session->pmix);
    pt_gate_close(&session->gate);
    pt_roll_call_free(session->roll_call);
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
    int result = leads(session) ? release_node(session, timeout, error)
                                : await_release(session, timeout, error);
    free_session(session);
    return result;
}

/* The server's address tells this step from any other on the node, even of another cluster. */
static void name_gate(struct session *session)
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
    snprintf(session->gate.name, sizeof session->gate.name, "pentad-%016" PRIx64 "-%d", sum,
             session->exchange.leader);
}

static int join(struct session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    if (pt_pmix_connect(&session->pmix, error) ||
        pt_pmix_learn_step(&session->pmix, exchange, error))
        return -1;
    name_gate(session);
    if (!leads(session))
        return 0;
    return pt_gate_open(&session->gate, exchange->local_tasks - 1, error)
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
                                             .abort = abort_step,
                                             .close = close_session};
    session->gate.fd = -1;
    if (join(session, error)) {
        free_session(session);
        return -1;
    }
    *exchange = &session->exchange;
    return 0;
}
