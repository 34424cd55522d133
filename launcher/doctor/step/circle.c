#include "launcher/doctor/step/circle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/rendezvous.h"
#include "common/text.h"
#include "launcher/launch/node_name.h"

enum { KEY_SIZE = 48 };

bool pt_circle_is_placed(void)
{
    /* An srun within a placed task passes on its variables, along with a new invitation. */
    return getenv("PENTAD_LAYOUT") && getenv("PENTAD_SECRET") && !getenv(PT_RENDEZVOUS_VARIABLE);
}

static bool read_number(const char *name, int low, int high, int *number)
{
    const char *text = getenv(name);
    int64_t value;
    if (!text || !pt_parse_integer(text, low, high, &value))
        return false;
    *number = (int)value;
    return true;
}

/* Under per-node a task has no rank, and is alone on its node. */
static bool read_place(struct pt_circle *circle)
{
    bool ranked = getenv("RANK");
    int local_rank = 0;
    circle->local_tasks = 1;
    if (!read_number(ranked ? "WORLD_SIZE" : "PET_NNODES", 1, PT_MAX_WORLD, &circle->tasks) ||
        !read_number(ranked ? "RANK" : "GROUP_RANK", 0, circle->tasks - 1, &circle->task) ||
        (ranked && (!read_number("LOCAL_RANK", 0, circle->task, &local_rank) ||
                    !read_number("LOCAL_WORLD_SIZE", 1, circle->tasks, &circle->local_tasks))))
        return false;
    circle->leader = circle->task - local_rank;
    return true;
}

/* At once, since the main thread may be waiting for a child. Its children end with it. */
static void end_with(const struct pt_error *failure, bool report)
{
    if (report)
        fprintf(stderr, "pentad: %s\n", failure->message);
    _exit((int)failure->status);
}

static int open_store(struct pt_circle *circle, struct pt_error *error)
{
    struct pt_store_options options = {.address = getenv("MASTER_ADDR"),
                                       .secret = getenv("PENTAD_SECRET"),
                                       .node = circle->node,
                                       .timeout = circle->timeout,
                                       .on_failure = end_with};
    if (!read_place(circle) || !read_number("MASTER_PORT", 1, UINT16_MAX, &options.port))
        return pt_refuse(error, "PENTAD_LAYOUT is set, but this task's rank or MASTER_PORT is "
                                "missing or wrong; leave them as pentad sets them, or unset it");
    options.rank = circle->task;
    options.world = circle->tasks;
    return pt_store_open(&options, &circle->store, error);
}

int pt_circle_open(const struct pt_request *request, bool in_step, struct pt_circle *circle,
                   struct pt_error *error)
{
    *circle = (struct pt_circle){.timeout = request->timeout};
    if (in_step)
        pt_node_name(circle->node);
    if (pt_circle_is_placed())
        return open_store(circle, error);
    if (pt_exchange_open(request, stderr, &circle->exchange, error))
        return -1;
    circle->task = circle->exchange->task;
    circle->tasks = circle->exchange->tasks;
    circle->leader = circle->exchange->leader;
    circle->local_tasks = circle->exchange->local_tasks;
    return 0;
}

/* A blob is stored as its size, which is piece -1, and then in pieces as large as a value may be.
 */
static const char *key_of(const struct pt_circle *circle, int task, int64_t piece,
                          char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%d %d %d", circle->round, task, (int)piece);
    return key;
}

static int put_blob(const struct pt_circle *circle, struct pt_blob blob, struct pt_error *error)
{
    char key[KEY_SIZE];
    int64_t size = (int64_t)blob.size;
    if (pt_store_put(circle->store, key_of(circle, circle->task, -1, key), &size, sizeof size,
                     error))
        return -1;
    for (int64_t at = 0; at < size; at += PT_STORE_MAX_VALUE)
        if (pt_store_put(circle->store, key_of(circle, circle->task, at / PT_STORE_MAX_VALUE, key),
                         blob.data + at, pt_min(size - at, PT_STORE_MAX_VALUE), error))
            return -1;
    return 0;
}

static int get_blob(const struct pt_circle *circle, int task, struct pt_blob *blob,
                    struct pt_error *error)
{
    char key[KEY_SIZE];
    int64_t size;
    if (pt_store_get(circle->store, key_of(circle, task, -1, key), &size, sizeof size, error))
        return -1;
    if (size < 0 || size > PT_LARGEST_RECORD)
        return pt_fail(error, "task %d's report is damaged; install the same pentad on all nodes",
                       task);
    *blob = (struct pt_blob){malloc(size + 1), size};
    if (!blob->data)
        return pt_out_of_memory(error);
    for (int64_t at = 0; at < size; at += PT_STORE_MAX_VALUE)
        if (pt_store_get(circle->store, key_of(circle, task, at / PT_STORE_MAX_VALUE, key),
                         blob->data + at, pt_min(size - at, PT_STORE_MAX_VALUE), error))
            return -1;
    return 0;
}

static int collect_in_store(struct pt_circle *circle, struct pt_blob mine, struct pt_blob *all,
                            struct pt_error *error)
{
    if (put_blob(circle, mine, error) || pt_store_barrier(circle->store, error))
        return -1;
    for (int task = 0; circle->task == 0 && task < circle->tasks; task++)
        if (get_blob(circle, task, &all[task], error))
            return -1;
    return 0;
}

static int gather(struct pt_circle *circle, struct pt_blob mine, struct pt_blob *all,
                  struct pt_error *error)
{
    struct pt_exchange *exchange = circle->exchange;
    /* An exchange starts with this, which here brings nothing. */
    if (circle->round == 1 &&
        pt_exchange_collect(exchange, (struct pt_blob){0}, all, circle->timeout, error))
        return -1;
    return exchange->gather(exchange, mine, all, circle->timeout, error);
}

/* Through an exchange, every leader gets all. */
static int swap(struct pt_circle *circle, struct pt_blob mine, struct pt_blob **all,
                struct pt_error *error)
{
    circle->round++;
    *all = calloc(circle->tasks, sizeof **all);
    if (!*all)
        return pt_out_of_memory(error);
    if (!mine.data)
        mine.data = "";
    return circle->store ? collect_in_store(circle, mine, *all, error)
                         : gather(circle, mine, *all, error);
}

int pt_circle_collect(struct pt_circle *circle, struct pt_blob mine, struct pt_blob **all,
                      struct pt_error *error)
{
    int status = swap(circle, mine, all, error);
    if (status || circle->task != 0) {
        pt_circle_free_blobs(circle, *all);
        *all = NULL;
    }
    return status;
}

void pt_circle_free_blobs(const struct pt_circle *circle, struct pt_blob *all)
{
    pt_blobs_free(all, circle->tasks);
}

static int announce_in_store(struct pt_circle *circle, void *word, size_t size,
                             struct pt_error *error)
{
    char key[KEY_SIZE];
    circle->round++;
    key_of(circle, 0, 0, key);
    return circle->task == 0 ? pt_store_put(circle->store, key, word, size, error)
                             : pt_store_get(circle->store, key, word, size, error);
}

int pt_circle_announce(struct pt_circle *circle, void *word, size_t size, struct pt_error *error)
{
    if (circle->store)
        return announce_in_store(circle, word, size, error);
    struct pt_blob *all;
    struct pt_bytes heard;
    int status = swap(circle, (struct pt_blob){word, circle->task == 0 ? size : 0}, &all, error);
    if (!status)
        status = pt_exchange_scatter(circle->exchange, all, 1, &heard, circle->timeout, error);
    if (!status && heard.size != size)
        status =
            pt_fail(error, "task 0 is out of turn; give all tasks the same pentad and options");
    if (!status)
        memcpy(word, heard.data, size);
    pt_circle_free_blobs(circle, all);
    return status;
}

int pt_circle_close(struct pt_circle *circle, struct pt_error *error)
{
    if (!circle->store)
        return circle->exchange->close(circle->exchange, circle->timeout, error);
    pt_store_close(circle->store);
    return 0;
}

void pt_circle_abort(struct pt_circle *circle, struct pt_error *failure)
{
    if (circle->store) {
        pt_store_abort(circle->store, failure);
        return;
    }
    if (failure->message[0])
        fprintf(stderr, "pentad: %s\n", failure->message);
    failure->message[0] = '\0';
    circle->exchange->abort(circle->exchange);
}
