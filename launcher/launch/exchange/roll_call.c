/*
 * A question to a node where the step has ended holds up Slurm's PMIx server for half a minute of
 * retries, and every answer with it. So only one task per node asks other nodes, one node at a
 * time, and it tries each with a single question first.
 */
#include "launcher/launch/exchange/roll_call.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/launch/exchange/absence.h"
#include "launcher/process.h"

enum {
    POLL_MS = 10,
    ANSWER_SECONDS = 3,
    HELD_UP_SECONDS = 12,
    ASKING_SECONDS = 40, /* time for two such nodes */
};

enum state { UNASKED, SILENT, UNREACHABLE, PRESENT };

struct answer {
    struct pt_roll_call *call;
    pmix_proc_t task;
    int node;
    _Atomic enum state state;
};

struct pt_roll_call {
    atomic_int unanswered;
    pmix_key_t key;
    int self, tasks;
    struct pt_hostlist nodes;
    struct answer answers[];
};

static int find_node(struct pt_roll_call *call, struct answer *answer, struct pt_error *error)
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

static void ask_node(struct pt_roll_call *call, int node)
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

static void await_answers(const struct pt_roll_call *call, int seconds)
{
    for (double deadline = pt_now() + seconds; call->unanswered > 0 && pt_now() < deadline;)
        poll(NULL, 0, POLL_MS);
}

static bool earlier_task_is_present(const struct pt_roll_call *call)
{
    for (int task = 0; task < call->self; task++)
        if (call->answers[task].state == PRESENT)
            return true;
    return false;
}

static bool earlier_node_is_silent(const struct pt_roll_call *call)
{
    for (int task = 0; task < call->self; task++)
        if (call->answers[task].state == SILENT &&
            call->answers[task].node != call->answers[call->self].node)
            return true;
    return false;
}

/* Returns whether it falls to this task to speak. */
static bool call_roll(struct pt_roll_call *call)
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

static int name_the_absent(const struct pt_roll_call *call, int timeout, struct pt_error *error)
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

int pt_roll_call(const pmix_proc_t *self, int tasks, const char *key, int timeout,
                 struct pt_roll_call **call, struct pt_error *error)
{
    struct pt_roll_call *roll = calloc(1, sizeof *roll + (size_t)tasks * sizeof *roll->answers);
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

void pt_roll_call_free(struct pt_roll_call *call)
{
    if (!call)
        return;
    pt_hostlist_free(&call->nodes);
    free(call);
}
