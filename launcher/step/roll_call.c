#include "launcher/step/roll_call.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "launcher/step/latch.h"
#include "topology/fabric/hostlist.h"

enum { LIST_SIZE = 300 }; /* characters of each list in the message */

struct answer {
    struct pt_roll_call *call;
    pmix_proc_t task;
    atomic_bool received;
    bool present; /* as of the deadline, so that the message agrees with itself */
};

struct pt_roll_call {
    struct pt_latch answered;
    pmix_key_t key;
    struct answer answers[];
};

static void on_answer(pmix_status_t status, pmix_value_t *value, void *context)
{
    (void)value;
    struct answer *answer = context;
    answer->received = status == PMIX_SUCCESS;
    pt_latch_count_down(&answer->call->answered);
}

/* Tasks `first` to `end` - 1. */
static void ask(struct pt_roll_call *call, int first, int end)
{
    pt_latch_add(&call->answered, end - first);
    for (struct answer *answer = call->answers + first; answer < call->answers + end; answer++)
        if (PMIx_Get_nb(&answer->task, call->key, NULL, 0, on_answer, answer) != PMIX_SUCCESS)
            pt_latch_count_down(&call->answered);
    pt_latch_wait(&call->answered, PT_ROLL_CALL_SECONDS);
    for (int task = 0; task < end; task++)
        call->answers[task].present = call->answers[task].received;
}

static void list_absent_tasks(const struct answer *answers, int tasks, char text[LIST_SIZE])
{
    text[0] = '\0';
    for (int first = 0, last; first < tasks; first = last + 1) {
        last = first;
        if (answers[first].present)
            continue;
        while (last + 1 < tasks && !answers[last + 1].present)
            last++;
        pt_append(text, LIST_SIZE, "%s%d", text[0] ? "," : "", first);
        if (last > first)
            pt_append(text, LIST_SIZE, "-%d", last);
    }
}

static void add_node_of(const pmix_proc_t *task, struct pt_hostlist *nodes)
{
    pmix_value_t *value;
    if (PMIx_Get(task, PMIX_HOSTNAME, NULL, 0, &value) != PMIX_SUCCESS)
        return;
    bool known = false;
    for (int i = 0; i < nodes->count; i++)
        known |= !strcmp(nodes->names[i], value->data.string);
    struct pt_error left_out;
    if (!known)
        pt_hostlist_expand(nodes, value->data.string, &left_out);
    PMIX_VALUE_RELEASE(value);
}

static int name_the_absent(const struct answer *answers, int tasks, int timeout,
                           struct pt_error *error)
{
    struct pt_hostlist nodes = {0};
    int absent = 0;
    for (int task = 0; task < tasks; task++) {
        if (!answers[task].present) {
            add_node_of(&answers[task].task, &nodes);
            absent++;
        }
    }
    if (!absent)
        return 0;

    char numbers[LIST_SIZE];
    list_absent_tasks(answers, tasks, numbers);
    char *where =
        nodes.count ? pt_hostlist_compress((const char *const *)nodes.names, nodes.count) : NULL;
    pt_error_set(error, PT_FAILED,
                 "%d of %d tasks did not arrive within %d s: task%s %s on %.*s; check that the "
                 "plugin and pentad are installed there, or raise timeout= in the layout",
                 absent, tasks, timeout, absent > 1 ? "s" : "", numbers, LIST_SIZE,
                 where ? where : "unknown nodes");
    free(where);
    pt_hostlist_free(&nodes);
    return -1;
}

int pt_roll_call(const pmix_proc_t *self, int tasks, const char *key, int timeout,
                 struct pt_roll_call **call, struct pt_error *error)
{
    *call = calloc(1, sizeof **call + (size_t)tasks * sizeof(struct answer));
    if (!*call)
        return pt_out_of_memory(error);
    pt_latch_init(&(*call)->answered);
    snprintf((*call)->key, sizeof(pmix_key_t), "%s", key);
    struct answer *answers = (*call)->answers;
    for (int task = 0; task < tasks; task++) {
        answers[task].call = *call;
        answers[task].task = *self;
        answers[task].task.rank = (pmix_rank_t)task;
    }

    /* Task 0 is usually there, which spares all others the whole roll. */
    int asked = self->rank > 0;
    ask(*call, 0, asked);
    if (answers[0].present)
        return 0;
    ask(*call, asked, tasks);
    answers[self->rank].present = true;
    for (pmix_rank_t task = 0; task < self->rank; task++)
        if (answers[task].present)
            return 0;
    return name_the_absent(answers, tasks, timeout, error);
}

void pt_roll_call_free(struct pt_roll_call *call)
{
    if (call)
        pt_latch_destroy(&call->answered);
    free(call);
}
