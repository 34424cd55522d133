/*
 * Only a node's leader puts and gets. The others join the fences, since Slurm cannot fence a
 * subset, and put a key only if the launch is slow, so that a roll call would find them.
 */
#include <errno.h>
#include <inttypes.h>
#include <pmix.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/error.h"
#include "launcher/launch/exchange/absence.h"
#include "launcher/launch/exchange/exchange.h"
#include "launcher/launch/record.h"
#include "launcher/process.h"

/* Finding out, once a PMIx fence is overdue, which tasks never came. */

/*
 * A question to a node where the step has ended holds up Slurm's PMIx server for half a minute of
 * retries, and every answer with it. So only one task per node asks other nodes, one node at a
 * time, and it tries each with a single question first.
 */

/* At most. It takes a few, unless a node's tasks have all exited, or the first's are absent. */
enum { ROLL_CALL_SECONDS = 90 };

enum {
    POLL_MS = 10,
    ANSWER_SECONDS = 3,
    HELD_UP_SECONDS = 12,
    ASKING_SECONDS = 40, /* time for two such nodes */
};

enum state { UNASKED, SILENT, UNREACHABLE, PRESENT };

struct answer {
    struct roll_call *call;
    pmix_proc_t task;
    int node;
    _Atomic enum state state;
};

struct roll_call {
    atomic_int unanswered;
    pmix_key_t key;
    int self, tasks;
    struct pt_hostlist nodes;
    struct answer answers[];
};

static int find_node(struct roll_call *call, struct answer *answer, struct pt_error *error)
{
    pmix_value_t *value = NULL;
    bool named = PMIx_Get(&answer->task, PMIX_HOSTNAME, NULL, 0, &value) == PMIX_SUCCESS;
    const char *name = named ? value->data.string : "unknown";
    struct pt_hostlist *nodes = &call->nodes;
    answer->node = nodes->count - 1;
    while (answer->node >= 0 && strcmp(nodes->names[answer->node], name) != 0)
        answer->node--;

    int result = 0;
    if (answer->node < 0) {
        answer->node = nodes->count;
        result = pt_hostlist_add(nodes, name, error);
    }
    if (named)
        PMIX_VALUE_RELEASE(value);
    return result;
}

static void on_answer(pmix_status_t status, pmix_value_t *value, void *context)
{
    (void)value;
    struct answer *answer = context;
    answer->state = status == PMIX_SUCCESS ? PRESENT : UNREACHABLE;
    answer->call->unanswered--;
}

static void ask(struct answer *answer)
{
    answer->state = SILENT;
    answer->call->unanswered++;
    pmix_status_t status =
        PMIx_Get_nb(&answer->task, answer->call->key, NULL, 0, on_answer, answer);
    if (status != PMIX_SUCCESS)
        on_answer(status, NULL, answer);
}

static void ask_node(struct roll_call *call, int node)
{
    bool remote = node != call->answers[call->self].node;
    const struct answer *first = NULL;
    for (struct answer *answer = call->answers; answer < call->answers + call->tasks; answer++) {
        if (answer->node != node || answer->state != UNASKED)
            continue;
        if (remote && first && first->state == UNREACHABLE) {
            answer->state = UNREACHABLE;
            continue;
        }
        ask(answer);
        if (remote && !first) {
            /* Round trips to our server: the question has gone out, and any refusal come back. */
            PMIx_Commit();
            PMIx_Commit();
            first = answer;
        }
    }
}

static void await_answers(const struct roll_call *call, int seconds)
{
    for (double deadline = pt_now() + seconds; call->unanswered > 0 && pt_now() < deadline;)
        poll(NULL, 0, POLL_MS);
}

static bool earlier_task_is_present(const struct roll_call *call)
{
    for (int task = 0; task < call->self; task++)
        if (call->answers[task].state == PRESENT)
            return true;
    return false;
}

static bool earlier_node_is_silent(const struct roll_call *call)
{
    for (int task = 0; task < call->self; task++)
        if (call->answers[task].state == SILENT &&
            call->answers[task].node != call->answers[call->self].node)
            return true;
    return false;
}

/* Returns whether it falls to this task to speak. */
static bool call_roll(struct roll_call *call)
{
    double start = pt_now();
    call->answers[call->self].state = PRESENT;
    ask_node(call, call->answers[call->self].node);
    if (call->self > 0)
        await_answers(call, ANSWER_SECONDS);
    for (int node = 0; node < call->nodes.count && pt_now() < start + ASKING_SECONDS; node++) {
        if (earlier_task_is_present(call))
            return false;
        ask_node(call, node);
        /* An earlier node usually answers, which spares this one the whole roll. */
        if (node == 0 && call->answers[call->self].node != 0)
            await_answers(call, ANSWER_SECONDS);
    }
    /* If our server was held up, so were those of the nodes that got no answer from it. */
    bool held_up = pt_now() > start + HELD_UP_SECONDS;
    await_answers(call, held_up ? HELD_UP_SECONDS : ANSWER_SECONDS);
    /* An earlier node may be held up though ours is not, if ours spoke to a node before it left. */
    while (earlier_node_is_silent(call) && !earlier_task_is_present(call) &&
           pt_now() < start + ASKING_SECONDS + HELD_UP_SECONDS)
        poll(NULL, 0, POLL_MS);
    return !earlier_task_is_present(call);
}

static int name_the_absent(const struct roll_call *call, int timeout, struct pt_error *error)
{
    bool *absent = calloc((size_t)call->tasks, sizeof *absent);
    int *missing = calloc((size_t)call->nodes.count, sizeof *missing);
    struct pt_absence absence = {.tasks = call->tasks,
                                 .timeout = timeout,
                                 .absent = absent,
                                 .nodes = &call->nodes,
                                 .missing = missing,
                                 .also_check = ""};
    for (int task = 0; absent && missing && task < call->tasks; task++) {
        enum state state = call->answers[task].state; /* read once: answers may still come */
        absent[task] = state == SILENT || state == UNREACHABLE;
        missing[call->answers[task].node] += absent[task];
        absence.perhaps_more |= state == UNASKED;
    }
    int result = absent && missing ? pt_absence_describe(&absence, error) : pt_out_of_memory(error);
    free(absent);
    free(missing);
    return result;
}

/*
 * Asks for each task's `key`, which those who came have committed. Fails, naming the absent tasks
 * and their nodes, on the first of those present and on no other.
 */
static int hold_roll_call(const pmix_proc_t *self, int tasks, const char *key, int timeout,
                          struct roll_call **call, struct pt_error *error)
{
    struct roll_call *roll = calloc(1, sizeof *roll + (size_t)tasks * sizeof *roll->answers);
    if (!roll)
        return pt_out_of_memory(error);
    *call = roll;
    snprintf(roll->key, sizeof roll->key, "%s", key);
    roll->self = (int)self->rank;
    roll->tasks = tasks;
    for (int task = 0; task < tasks; task++) {
        struct answer *answer = &roll->answers[task];
        answer->call = roll;
        answer->task = *self;
        answer->task.rank = (pmix_rank_t)task;
        if (find_node(roll, answer, error))
            return -1;
    }
    return call_roll(roll) ? name_the_absent(roll, timeout, error) : 0;
}

#define ARRIVAL_KEY "pentad.arrival"

/* With its default store, a PMIx server cannot serve a second client of the same rank. */
#define PLAIN_STORE ((struct pt_env_variable){"PMIX_MCA_gds", "hash"})

enum { GET_TRIES = 8, GET_PAUSE_MS = 20 };

/* The launch is slow after this part of the timeout. */
enum { SLOW_DIVISOR = 8 };

struct pmix_session {
    struct pt_exchange exchange; /* first, so that one is the other */
    bool connected;
    pmix_proc_t self;
    int fenced; /* an eventfd, for PMIx's thread to tell that a fence is over */
    _Atomic pmix_status_t fence_status;
    struct roll_call *roll_call; /* NULL until one is needed */
    bool announced;
    int rounds;    /* that are over; the first is the arrival */
    bool *follows; /* [tasks] on a leader: those known not to lead */
};

static int broke(const char *call, pmix_status_t status, struct pt_error *error)
{
    return pt_fail(error,
                   "%s failed: %s; check that pentad and Slurm use compatible PMIx "
                   "libraries",
                   call, PMIx_Error_string(status));
}

/* Commits it too. */
static int put(const char *key, struct pt_blob blob, struct pt_error *error)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {blob.data, blob.size}};
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Put", status, error);
    status = PMIx_Commit();
    return status == PMIX_SUCCESS ? 0 : broke("PMIx_Commit", status, error);
}

/* The caller frees the data. */
static int get(const struct pmix_session *session, int task, const char *key, struct pt_blob *blob,
               struct pt_error *error)
{
    pmix_proc_t owner = session->self;
    owner.rank = (pmix_rank_t)task;
    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&owner, key, NULL, 0, &value);
    /* After Slurm's tree fence the server asks the owner's node, and may at first find nothing. */
    for (int tries = 1; status == PMIX_ERR_NOT_FOUND && tries < GET_TRIES; tries++) {
        poll(NULL, 0, tries * GET_PAUSE_MS);
        status = PMIx_Get(&owner, key, NULL, 0, &value);
    }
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

/* The library reads its choice of store once, from the environment, which is also the task's. */
static int init_plainly(struct pmix_session *session, struct pt_error *error)
{
    const char *name = PLAIN_STORE.name, *given = getenv(name);
    char *kept = given ? strdup(given) : NULL;
    if ((given && !kept) || setenv(name, PLAIN_STORE.value, 1)) {
        free(kept);
        return pt_out_of_memory(error);
    }
    pmix_status_t status = PMIx_Init(&session->self, NULL, 0);
    int lost = kept ? setenv(name, kept, 1) : unsetenv(name);
    free(kept);
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Init", status, error);
    session->connected = true;
    return lost ? pt_out_of_memory(error) : 0;
}

/*
 * PMIx 5's plain store looks them up by host name, and finds none where Slurm calls the node
 * something else. Nor would MPI_Init, so there the task keeps the default store, which in PMIx 5
 * serves a second client.
 */
static int learn_peers(const pmix_proc_t *step, struct pt_exchange *exchange,
                       struct pt_error *error)
{
    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(step, PMIX_LOCAL_PEERS, NULL, 0, &value);
    const char *slurm_peers = getenv("SLURM_GTIDS");
    bool known = false;
    if (status == PMIX_SUCCESS) {
        known = pt_exchange_learn_peers(exchange, value->data.string);
        PMIX_VALUE_RELEASE(value);
    } else if (slurm_peers &&
               !strncmp(step->nspace, PT_SLURM_NAMESPACE, strlen(PT_SLURM_NAMESPACE))) {
        known = pt_exchange_learn_peers(exchange, slurm_peers);
        exchange->needed = (struct pt_env_variable){0};
    }
    return known ? 0 : broke("asking PMIx for this node's tasks", status, error);
}

/* Fills in the exchange's numbers. */
static int learn_step(struct pmix_session *session, struct pt_error *error)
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

    return learn_peers(&step, exchange, error);
}

/* A fence fails for want of some task. Sitting out the deadline leads to its being named. */
static void on_fence(pmix_status_t status, void *context)
{
    struct pmix_session *session = context;
    session->fence_status = status;
    if (status == PMIX_SUCCESS)
        eventfd_write(session->fenced, 1);
}

/* Of all tasks, since Slurm 22.05 cannot fence a subset. `fenced` is written only on success. */
static void start_fence(struct pmix_session *session)
{
    pmix_info_t collect;
    bool yes = true;
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence, session);
    if (status != PMIX_SUCCESS)
        on_fence(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, session);
}

static int announce(struct pmix_session *session, struct pt_error *error)
{
    if (session->announced)
        return 0;
    session->announced = true;
    return put(ARRIVAL_KEY, (struct pt_blob){(char[]){1}, 1}, error);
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
    struct pmix_session *session = (struct pmix_session *)exchange;
    bool arriving = session->rounds == 0;
    double began = pt_now();
    if (event(exchange, began + (double)timeout / SLOW_DIVISOR, subject))
        return 0;
    if (arriving && announce(session, error))
        return -1;
    if (sit_out(exchange, event, subject, began + timeout))
        return 0;
    if (arriving && !session->roll_call &&
        hold_roll_call(&session->self, exchange->tasks, ARRIVAL_KEY, timeout, &session->roll_call,
                       error))
        return -1;
    if ((arriving || exchange->task != exchange->tasks - 1) &&
        sit_out(exchange, event, subject, pt_now() + timeout + ROLL_CALL_SECONDS))
        return 0;
    if (session->fence_status != PMIX_SUCCESS)
        return broke("PMIx_Fence", session->fence_status, error);
    return pt_fail(error,
                   "the launch stalled for over %d s, though every task had arrived; check "
                   "the nodes and the report's file system, or raise timeout=",
                   timeout);
}

static bool is_fenced(struct pt_exchange *exchange, double deadline, void *subject)
{
    (void)subject;
    struct pollfd fenced = {.fd = ((struct pmix_session *)exchange)->fenced, .events = POLLIN};
    for (eventfd_t count; eventfd_read(fenced.fd, &count);) {
        int64_t left = (int64_t)((deadline - pt_now()) * 1000);
        if (left <= 0)
            return false;
        poll(&fenced, 1, (int)pt_min(left, PT_TICK_MS));
    }
    return true;
}

/* Every later fence carries a value again, so only the first names the node's other tasks. */
static int put_bundle(const struct pmix_session *session, const char *key, struct pt_blob mine,
                      struct pt_error *error)
{
    const struct pt_exchange *exchange = &session->exchange;
    struct pt_blob bundle;
    if (pt_bundle_pack(exchange->peers, session->rounds ? 1 : exchange->local_tasks,
                       pt_blob_bytes(mine), &bundle, error))
        return -1;
    int result = put(key, bundle, error);
    free(bundle.data);
    return result;
}

/* A leader is its node's first task, so a task that no bundle has named yet is the next. */
static int get_bundles(struct pmix_session *session, const char *key, struct pt_blob *all,
                       struct pt_error *error)
{
    int tasks = session->exchange.tasks, result = 0;
    for (int task = 0; !result && task < tasks; task++) {
        if (session->follows[task])
            continue;
        struct pt_blob bundle = {0};
        if (get(session, task, key, &bundle, error) ||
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
    struct pmix_session *session = (struct pmix_session *)exchange;
    bool leads = pt_exchange_leads(exchange);
    pmix_key_t key;
    snprintf(key, sizeof key, "pentad.%d", session->rounds);
    if (leads && put_bundle(session, key, mine, error))
        return -1;
    start_fence(session);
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

static void disconnect(struct pmix_session *session)
{
    if (session->connected)
        PMIx_Finalize(NULL, 0);
    session->connected = false;
}

static void free_session(struct pmix_session *session)
{
    disconnect(session);
    if (session->fenced >= 0)
        close(session->fenced);
    pt_exchange_release(&session->exchange);
    if (session->roll_call) /* only now, since until PMIx_Finalize answers may still come */
        pt_hostlist_free(&session->roll_call->nodes);
    free(session->roll_call);
    free(session->follows);
    free(session);
}

/*
 * A server that sees one client leave while another task is already in MPI_Init takes the first for
 * a casualty, and the job crashes. So no task starts until all on its node have finalized.
 */
static int close_session(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    struct pmix_session *session = (struct pmix_session *)exchange;
    disconnect(session);
    int result = pt_exchange_node_barrier(exchange, timeout, error);
    free_session(session);
    return result;
}

/* The server's address tells this step from any other on the node, even of another cluster. */
static void name_channel(struct pt_exchange *exchange)
{
    static const char address[] = "PMIX_SERVER_URI", space[] = "PMIX_NAMESPACE=";
    uint64_t sum = 0; /* which does not depend on the variables' order */
    for (char **entry = environ; *entry; entry++)
        if (!strncmp(*entry, address, sizeof address - 1) ||
            !strncmp(*entry, space, sizeof space - 1))
            sum += pt_hash_bytes(0, *entry, strlen(*entry));
    snprintf(exchange->channel.name, sizeof exchange->channel.name, "pentad-%016" PRIx64 "-%d", sum,
             exchange->leader);
}

static int join(struct pmix_session *session, struct pt_error *error)
{
    struct pt_exchange *exchange = &session->exchange;
    session->fenced = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (session->fenced < 0)
        return pt_fail(error, "cannot make an eventfd: %s; check `ulimit -n`", strerror(errno));
    if (init_plainly(session, error) || learn_step(session, error))
        return -1;
    name_channel(exchange);
    if (!pt_exchange_leads(exchange))
        return 0;
    session->follows = calloc((size_t)exchange->tasks, sizeof *session->follows);
    if (!session->follows)
        return pt_out_of_memory(error);
    return pt_channel_open(&exchange->channel, exchange->local_tasks - 1, error)
               ? -1
               : announce(session, error);
}

int pt_pmix_open(struct pt_exchange **exchange, struct pt_error *error)
{
    struct pmix_session *session = calloc(1, sizeof *session);
    if (!session)
        return pt_out_of_memory(error);
    session->exchange = (struct pt_exchange){.needed = PLAIN_STORE,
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

#ifdef HAVE_SANITIZERS
/* PMIx 4.2 leaks inside PMIx_Get. Said here, since a job may have no environment to say it in. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libpmix";
}
#endif
