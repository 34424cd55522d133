#include "launcher/doctor/step/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/server.h"
#include "launcher/doctor/step/compare.h"
#include "launcher/launch/launch.h"
#include "launcher/process.h"

enum { KEY_SIZE = 48 };

bool pt_session_is_placed(void)
{
    /* An srun within a placed task passes on its variables, along with a new invitation. */
    return getenv("PENTAD_LAYOUT") && getenv("PENTAD_SECRET") && !getenv(PT_RENDEZVOUS_VARIABLE);
}

/* Under per-node a task has no rank, and is alone on its node. */
static bool read_place(struct pt_doctor_session *session)
{
    bool ranked = getenv("RANK");
    int local_rank = 0;
    session->local_tasks = 1;
    if (!pt_getenv_int(ranked ? "WORLD_SIZE" : "PET_NNODES", 1, PT_MAX_WORLD, &session->tasks) ||
        !pt_getenv_int(ranked ? "RANK" : "GROUP_RANK", 0, session->tasks - 1, &session->task) ||
        (ranked && (!pt_getenv_int("LOCAL_RANK", 0, session->task, &local_rank) ||
                    !pt_getenv_int("LOCAL_WORLD_SIZE", 1, session->tasks, &session->local_tasks))))
        return false;
    session->leader = session->task - local_rank;
    return true;
}

/* At once, since the main thread may be waiting for a child. Its children end with it. */
static void end_with(const struct pt_error *failure, bool report)
{
    if (report)
        fprintf(stderr, "pentad: %s\n", failure->message);
    _exit((int)failure->status);
}

static int open_store(struct pt_doctor_session *session, struct pt_error *error)
{
    struct pt_store_options options = {.address = getenv("MASTER_ADDR"),
                                       .secret = getenv("PENTAD_SECRET"),
                                       .node = session->node,
                                       .timeout = session->request.timeout,
                                       .on_failure = end_with};
    if (!read_place(session) || !pt_getenv_int("MASTER_PORT", 1, UINT16_MAX, &options.port))
        return pt_refuse(error, "PENTAD_LAYOUT is set, but this task's rank or MASTER_PORT is "
                                "missing or wrong; leave them as pentad sets them, or unset it");
    options.rank = session->task;
    options.world = session->tasks;
    return pt_store_open(&options, &session->store, error);
}

int pt_session_open(struct pt_doctor_session *session, bool in_step, struct pt_error *error)
{
    if (in_step)
        pt_node_name(session->node);
    if (pt_session_is_placed())
        return open_store(session, error);
    if (pt_exchange_open(&session->request, stderr, &session->exchange, error))
        return -1;
    session->task = session->exchange->task;
    session->tasks = session->exchange->tasks;
    session->leader = session->exchange->leader;
    session->local_tasks = session->exchange->local_tasks;
    return 0;
}

/* A blob is stored as its size, which is piece -1, and then in pieces of the largest size. */
static const char *key_of(const struct pt_doctor_session *session, int task, int64_t piece,
                          char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%d %d %d", session->round, task, (int)piece);
    return key;
}

static int put_blob(const struct pt_doctor_session *session, struct pt_blob blob,
                    struct pt_error *error)
{
    char key[KEY_SIZE];
    int64_t size = (int64_t)blob.size;
    if (pt_store_put(session->store, key_of(session, session->task, -1, key), &size, sizeof size,
                     error))
        return -1;
    for (int64_t at = 0; at < size; at += PT_STORE_MAX_VALUE)
        if (pt_store_put(session->store,
                         key_of(session, session->task, at / PT_STORE_MAX_VALUE, key),
                         blob.data + at, pt_min(size - at, PT_STORE_MAX_VALUE), error))
            return -1;
    return 0;
}

static int get_blob(const struct pt_doctor_session *session, int task, struct pt_blob *blob,
                    struct pt_error *error)
{
    char key[KEY_SIZE];
    int64_t size;
    if (pt_store_get(session->store, key_of(session, task, -1, key), &size, sizeof size, error))
        return -1;
    if (size < 0 || size > PT_LARGEST_RECORD)
        return pt_fail(error, "task %d's report is damaged; install the same pentad on all nodes",
                       task);
    *blob = (struct pt_blob){malloc(size + 1), size};
    if (!blob->data)
        return pt_out_of_memory(error);
    for (int64_t at = 0; at < size; at += PT_STORE_MAX_VALUE)
        if (pt_store_get(session->store, key_of(session, task, at / PT_STORE_MAX_VALUE, key),
                         blob->data + at, pt_min(size - at, PT_STORE_MAX_VALUE), error))
            return -1;
    return 0;
}

static int collect_in_store(struct pt_doctor_session *session, struct pt_blob mine,
                            struct pt_blob *all, struct pt_error *error)
{
    if (put_blob(session, mine, error) || pt_store_barrier(session->store, error))
        return -1;
    for (int task = 0; session->task == 0 && task < session->tasks; task++)
        if (get_blob(session, task, &all[task], error))
            return -1;
    return 0;
}

static int gather(struct pt_doctor_session *session, struct pt_blob mine, struct pt_blob *all,
                  struct pt_error *error)
{
    struct pt_exchange *exchange = session->exchange;
    /* An exchange starts with this, which here brings nothing. */
    if (session->round == 1 &&
        pt_exchange_collect(exchange, (struct pt_blob){0}, all, session->request.timeout, error))
        return -1;
    return exchange->gather(exchange, mine, all, session->request.timeout, error);
}

/* Through an exchange, every leader gets all. */
static int swap(struct pt_doctor_session *session, struct pt_blob mine, struct pt_blob **all,
                struct pt_error *error)
{
    session->round++;
    *all = calloc(session->tasks, sizeof **all);
    if (!*all)
        return pt_out_of_memory(error);
    if (!mine.data)
        mine.data = "";
    return session->store ? collect_in_store(session, mine, *all, error)
                          : gather(session, mine, *all, error);
}

int pt_session_collect(struct pt_doctor_session *session, struct pt_blob mine, struct pt_blob **all,
                       struct pt_error *error)
{
    int status = swap(session, mine, all, error);
    if (status || session->task != 0) {
        pt_blobs_free(*all, session->tasks);
        *all = NULL;
    }
    return status;
}

static int announce_in_store(struct pt_doctor_session *session, void *word, size_t size,
                             struct pt_error *error)
{
    char key[KEY_SIZE];
    session->round++;
    key_of(session, 0, 0, key);
    return session->task == 0 ? pt_store_put(session->store, key, word, size, error)
                              : pt_store_get(session->store, key, word, size, error);
}

int pt_session_announce(struct pt_doctor_session *session, void *word, size_t size,
                        struct pt_error *error)
{
    if (session->store)
        return announce_in_store(session, word, size, error);
    struct pt_blob *all;
    struct pt_bytes heard;
    int status = swap(session, (struct pt_blob){word, session->task == 0 ? size : 0}, &all, error);
    if (!status)
        status =
            pt_exchange_scatter(session->exchange, all, 1, &heard, session->request.timeout, error);
    if (!status && heard.size != size)
        status =
            pt_fail(error, "task 0 is out of turn; give all tasks the same pentad and options");
    if (!status)
        memcpy(word, heard.data, size);
    pt_blobs_free(all, session->tasks);
    return status;
}

int pt_session_close(struct pt_doctor_session *session, struct pt_error *error)
{
    if (!session->store)
        return session->exchange->close(session->exchange, session->request.timeout, error);
    pt_store_close(session->store);
    return 0;
}

void pt_session_abort(struct pt_doctor_session *session, struct pt_error *failure)
{
    if (session->store) {
        pt_store_abort(session->store, failure);
        return;
    }
    pt_say(stderr, failure);
    session->exchange->abort(session->exchange);
}

/* A node's share of what an exchange carries in one round, less an eighth for the framing. */
static size_t room_for_report(const struct pt_doctor_session *session)
{
    int64_t share = (int64_t)PT_STORE_MAX_GATHERED / 8 * 7 / session->tasks * session->local_tasks;
    return pt_max(1024, pt_min(share, PT_LARGEST_RECORD));
}

int pt_session_hand_in(struct pt_doctor_session *session, const struct pt_findings *found,
                       struct pt_node_reports *reports, struct pt_error *error)
{
    struct pt_blob mine = {0}, *all = NULL;
    *reports = (struct pt_node_reports){0};
    if (found) {
        struct pt_node_report report = {.found = *found};
        snprintf(report.node, sizeof report.node, "%s", session->node);
        if (pt_node_report_encode(&report, room_for_report(session), &mine, error))
            return -1;
    }
    int status = pt_session_collect(session, mine, &all, error);
    if (all)
        status = pt_node_reports_decode(all, session->tasks, reports, error);
    if (all && !status)
        pt_merge_findings(reports, session->findings);
    pt_blobs_free(all, session->tasks);
    free(mine.data);
    return status;
}
