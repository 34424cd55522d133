/*
 * Each PMIx_Get is a round trip to the node's server. So only leaders get, and only each other's
 * bundles; a node's other tasks hand in their records, and receive all, through the gate.
 */
#include "launcher/step/pmix.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/step/bundle.h"
#include "launcher/step/gate.h"
#include "launcher/step/latch.h"
#include "launcher/step/roll_call.h"

/* Every task puts it on arrival. A leader's value is the name of its gate. */
#define ARRIVAL_KEY "pentad.arrival"

/* With its default store, a PMIx server cannot serve a second client of the same rank. */
static const struct pt_setting plain_store = {"PMIX_MCA_gds", "hash"};

struct session {
    struct pt_exchange exchange; /* first, so that one is the other */
    pmix_proc_t self;
    int round; /* 0 until all have arrived */
    struct pt_gate gate;
    struct pt_latch fenced;
    _Atomic pmix_status_t fence_status;
    struct pt_roll_call *roll_call; /* NULL until one is needed */
};

static int broke(const char *call, pmix_status_t status, struct pt_error *error)
{
    return pt_fail(error,
                   "%s failed: %s; check that pentad and Slurm use compatible PMIx "
                   "libraries",
                   call, PMIx_Error_string(status));
}

static int put(const char *key, struct pt_blob blob, struct pt_error *error)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {blob.data, blob.size}};
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    return status == PMIX_SUCCESS ? 0 : broke("PMIx_Put", status, error);
}

static int get(const struct session *session, int task, const char *key, struct pt_blob *blob,
               struct pt_error *error)
{
    pmix_proc_t owner = session->self;
    owner.rank = (pmix_rank_t)task;
    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&owner, key, NULL, 0, &value);
    if (status != PMIX_SUCCESS)
        return pt_fail(error,
                       "task %d went on without its part in the launch (%s); check that "
                       "its node has the plugin",
                       task, PMIx_Error_string(status));
    if (value->type == PMIX_BYTE_OBJECT) {
        *blob = (struct pt_blob){value->data.bo.bytes, value->data.bo.size};
        value->data.bo = (pmix_byte_object_t){0};
    }
    PMIX_VALUE_RELEASE(value);
    return blob->data ? 0 : broke("PMIx_Get", PMIX_ERR_TYPE_MISMATCH, error);
}

/* A fence fails for want of some task. Sitting out the deadline leads to its being named. */
static void on_fence(pmix_status_t status, void *context)
{
    struct session *session = context;
    session->fence_status = status;
    if (status == PMIX_SUCCESS)
        pt_latch_count_down(&session->fenced);
}

/*
 * The deadline has passed. One task is to speak and end the step, and the others wait for that. The
 * speaker may have come as late as now, so they allow it a whole timeout.
 */
static int handle_delay(struct session *session, int timeout, struct pt_error *error)
{
    const struct pt_exchange *exchange = &session->exchange;
    /* Once all have arrived, it is the first task that has slow work to do. */
    bool arriving = session->round == 0;
    if (arriving && pt_roll_call(&session->self, exchange->tasks, ARRIVAL_KEY, timeout,
                                 &session->roll_call, error))
        return -1;
    if ((arriving || exchange->task != exchange->tasks - 1) &&
        pt_latch_wait(&session->fenced, (double)timeout + PT_ROLL_CALL_SECONDS))
        return 0;
    if (session->fence_status != PMIX_SUCCESS)
        return broke("PMIx_Fence", session->fence_status, error);
    return pt_fail(error,
                   "the launch stalled for over %d s, though every task had arrived; check "
                   "the nodes and the report's file system, or raise timeout=",
                   timeout);
}

/* PMIX_TIMEOUT would cover the tasks of one node only, hence a deadline of our own. */
static int fence(struct session *session, int timeout, struct pt_error *error)
{
    pmix_status_t status = PMIx_Commit();
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Commit", status, error);

    pmix_info_t collect;
    bool yes = true; /* on arrival too: without it, a fence was seen to pass with a node absent */
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    pt_latch_add(&session->fenced, 1);
    status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence, session);
    if (status != PMIX_SUCCESS)
        on_fence(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, session);

    return pt_latch_wait(&session->fenced, timeout) ? 0 : handle_delay(session, timeout, error);
}

static bool leads(const struct session *session)
{
    return session->exchange.task == session->exchange.leader;
}

static int arrive(struct session *session, int timeout, struct pt_error *error)
{
    struct pt_blob name = {session->gate.name, leads(session) ? session->gate.length : 1};
    if (put(ARRIVAL_KEY, name, error) || fence(session, timeout, error))
        return -1;
    if (leads(session))
        return 0;
    name = (struct pt_blob){0};
    int result = get(session, session->exchange.leader, ARRIVAL_KEY, &name, error) ||
                 pt_gate_enter(&session->gate, (struct pt_bytes){name.data, name.size}, error);
    free(name.data);
    return -result;
}

/* Twice the timeout, since the step's last task speaks first if it can. */
static int collect(struct session *session, int timeout, struct pt_blob *bundle,
                   struct pt_error *error)
{
    double deadline = pt_now() + 2.0 * timeout;
    for (int other = 0; other < session->gate.others; other++) {
        struct pt_frame frame;
        if (!pt_gate_collect(&session->gate, other, deadline, &frame))
            return pt_fail(error,
                           "the launch stalled: a task on the node of task %d has died or hangs; "
                           "check that node, or raise timeout=",
                           session->exchange.task);
        if (pt_bundle_add(bundle, (int)frame.number, (struct pt_bytes){frame.value, frame.size},
                          error))
            return -1;
    }
    return 0;
}

/* A leader is its node's first task, so any task that no bundle has covered yet is the next. */
static int get_bundles(const struct session *session, const char *key, struct pt_blob *all,
                       struct pt_error *error)
{
    int tasks = session->exchange.tasks, result = 0;
    for (int task = 0; !result && task < tasks; task++) {
        if (all[task].data)
            continue;
        struct pt_blob bundle = {0};
        result = get(session, task, key, &bundle, error) ||
                 pt_bundle_unpack((struct pt_bytes){bundle.data, bundle.size}, all, tasks, error);
        free(bundle.data);
    }
    return -result;
}

static int gather_for_node(struct session *session, struct pt_bytes mine, struct pt_blob *all,
                           int timeout, struct pt_error *error)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "pentad.round%d", session->round);
    struct pt_blob ours = {0}, whole = {0};
    int result = pt_bundle_add(&ours, session->exchange.task, mine, error) ||
                 collect(session, timeout, &ours, error) || put(key, ours, error) ||
                 fence(session, timeout, error) || get_bundles(session, key, all, error) ||
                 pt_bundle_pack(all, session->exchange.tasks, &whole, error);
    if (!result)
        pt_gate_share(&session->gate, (struct pt_bytes){whole.data, whole.size});
    free(ours.data);
    free(whole.data);
    return -result;
}

static void hand_in(struct session *session, struct pt_blob mine)
{
    pt_gate_hand_in(&session->gate, &(struct pt_frame){.type = PT_FRAME_GATHER,
                                                       .number = (uint32_t)session->exchange.task,
                                                       .value = mine.data,
                                                       .size = mine.size});
}

/* A leader that fails says why, well before this deadline. */
static int await_leader(struct session *session, int timeout, struct pt_bytes *bytes,
                        struct pt_error *error)
{
    if (pt_gate_await(&session->gate, pt_now() + 3.0 * timeout, bytes))
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}

static int gather(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    if (session->round == 0 && arrive(session, timeout, error))
        return -1;
    session->round++;
    if (leads(session))
        return gather_for_node(session, (struct pt_bytes){mine.data, mine.size}, all, timeout,
                               error);

    struct pt_bytes whole;
    hand_in(session, mine);
    if (fence(session, timeout, error) || await_leader(session, timeout, &whole, error))
        return -1;
    return pt_bundle_unpack(whole, all, exchange->tasks, error);
}

/* The session stays, since PMIx may yet call back. */
static void abort_step(struct pt_exchange *exchange)
{
    (void)exchange;
    PMIx_Abort(PT_FAILED, NULL, NULL, 0);
}

/*
 * A server that sees one client leave while another task is already in MPI_Init takes the first for
 * a casualty, and the job crashes. So no task starts until all on its node have finalized.
 */
static int close_session(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    struct session *session = (struct session *)exchange;
    PMIx_Finalize(NULL, 0);
    int result;
    struct pt_bytes nothing = {0};
    if (leads(session)) {
        struct pt_blob unread = {0};
        result = collect(session, timeout, &unread, error);
        free(unread.data);
        if (!result)
            pt_gate_share(&session->gate, nothing);
    } else {
        hand_in(session, (struct pt_blob){0});
        result = await_leader(session, timeout, &nothing, error);
    }
    pt_gate_close(&session->gate);
    pt_roll_call_free(session->roll_call);
    pt_latch_destroy(&session->fenced);
    free(session);
    return result;
}

static int learn_step(struct session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    pmix_proc_t step = session->self;
    step.rank = PMIX_RANK_WILDCARD;
    exchange->task = (int)session->self.rank;

    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&step, PMIX_JOB_SIZE, NULL, 0, &value);
    if (status != PMIX_SUCCESS)
        return broke("asking PMIx for the task count", status, error);
    exchange->tasks = (int)value->data.uint32;
    PMIX_VALUE_RELEASE(value);

    status = PMIx_Get(&step, PMIX_LOCAL_PEERS, NULL, 0, &value);
    if (status != PMIX_SUCCESS)
        return broke("asking PMIx for this node's tasks", status, error);
    pt_exchange_count_peers(exchange, value->data.string);
    PMIX_VALUE_RELEASE(value);
    return 0;
}

static int join(struct session *session, struct pt_error *error)
{
    if (setenv(plain_store.name, plain_store.value, 1))
        return pt_out_of_memory(error);
    pmix_status_t status = PMIx_Init(&session->self, NULL, 0);
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Init", status, error);
    if (learn_step(session, error))
        return -1;
    return leads(session) ? pt_gate_open(&session->gate, session->exchange.local_tasks - 1, error)
                          : 0;
}

int pt_pmix_open(struct pt_exchange **exchange, struct pt_error *error)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return pt_out_of_memory(error);
    session->exchange = (struct pt_exchange){
        .needed = plain_store, .gather = gather, .abort = abort_step, .close = close_session};
    session->gate.fd = -1;
    if (join(session, error)) {
        pt_gate_close(&session->gate);
        free(session);
        return -1;
    }
    pt_latch_init(&session->fenced);
    *exchange = &session->exchange;
    return 0;
}
