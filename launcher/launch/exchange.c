#include "launcher/launch/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/launch/pmix.h"
#include "launcher/launch/tcp.h"

#ifdef HAVE_PMIX
#define OR_PMIX ", or add --mpi=pmix"
#define MPIRUN_FIX "use Open MPI 4 or later"
#else
#define OR_PMIX ""
#define MPIRUN_FIX "use srun, or configure pentad --with-pmix"
#endif

/* How each starter numbers its tasks. mpirun comes first, since it may run inside a Slurm job. */
static const struct starter {
    const char *task, *tasks, *fix;
    bool is_srun;
} starters[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", MPIRUN_FIX, false},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "start the step as `pentad meet -- srun ...`" OR_PMIX,
     true},
    {"PMI_RANK", "PMI_SIZE", "use srun, or Open MPI's mpirun", false},
};

static int gather_alone(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                        int timeout, struct pt_error *error)
{
    (void)exchange;
    (void)timeout;
    return pt_blob_copy(pt_blob_bytes(mine), &all[0], error);
}

static void abort_alone(struct pt_exchange *exchange)
{
    pt_exchange_release(exchange);
    free(exchange);
}

static int close_alone(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    (void)timeout;
    (void)error;
    abort_alone(exchange);
    return 0;
}

static int open_alone(struct pt_exchange **exchange, struct pt_error *error)
{
    struct pt_exchange *alone = malloc(sizeof *alone);
    if (!alone)
        return pt_out_of_memory(error);
    *alone = (struct pt_exchange){
        .tasks = 1, .gather = gather_alone, .abort = abort_alone, .close = close_alone};
    if (!pt_exchange_learn_peers(alone, "0")) {
        abort_alone(alone);
        return pt_out_of_memory(error);
    }
    *exchange = alone;
    return 0;
}

#ifdef HAVE_PMIX
/* Slurm's is "slurm.pmix.JOB.STEP". An srun inside a task passes on that of the outer step. */
static bool has_pmix(const struct starter *starter)
{
    const char *space = getenv("PMIX_NAMESPACE"), *step = getenv("SLURM_STEP_ID");
    if (!space || !starter->is_srun || !step ||
        strncmp(space, PT_SLURM_NAMESPACE, strlen(PT_SLURM_NAMESPACE)) != 0)
        return space;
    return !strcmp(strrchr(space, '.') + 1, step);
}
#endif

/* From Slurm 26.05, a step can be left to the job's step manager. */
static bool srun_has_left(void)
{
    const char *port = getenv("SLURM_SRUN_COMM_PORT");
    return port && !strcmp(port, "0");
}

/* The choice rests on what srun gave the whole step, so every task makes the same. */
static int open_together(const struct starter *starter, const struct pt_invitation *invitation,
                         const struct pt_request *request, FILE *log, struct pt_exchange **exchange,
                         struct pt_error *error)
{
    bool invited = invitation && starter->is_srun == (invitation->kind != PT_INVITATION_LOCAL);
#ifdef HAVE_PMIX
    if (has_pmix(starter) && !(invited && invitation->kind != PT_INVITATION_OFFERED))
        return pt_pmix_open(exchange, error);
#endif
    if (starter->is_srun && srun_has_left())
        return pt_refuse(error, "srun --async does not stay for the step's tasks to meet at; "
                                "leave out --async" OR_PMIX);
    if (invited)
        return pt_tcp_open(invitation, request, log, exchange, error);
    return pt_refuse(error,
                     "this step has no PMIx and no meeting point, through which its tasks could "
                     "find each other; %s",
                     starter->fix);
}

int pt_exchange_open(const struct pt_request *request, FILE *log, struct pt_exchange **exchange,
                     struct pt_error *error)
{
    struct pt_invitation invitation;
    bool invited = pt_invitation_take(&invitation);
    for (int i = 0; i < PT_COUNT(starters); i++) {
        const char *task = getenv(starters[i].task), *tasks = getenv(starters[i].tasks);
        if (!task || !tasks)
            continue;
        if (!strcmp(tasks, "1"))
            break;
        if (!open_together(&starters[i], invited ? &invitation : NULL, request, log, exchange,
                           error))
            return 0;
        /* A step without an exchange lacks it everywhere; a breakdown may be this task's alone. */
        if (error->status == PT_BAD_INPUT && strcmp(task, "0") != 0)
            error->message[0] = '\0';
        return -1;
    }
    return open_alone(exchange, error);
}

static bool is_open(struct pt_exchange *exchange, double deadline, void *subject)
{
    (void)subject;
    return pt_gate_enter(&exchange->gate, deadline);
}

struct collection {
    struct pt_blob *ours;
    int taken, status;
    struct pt_error *error;
};

static bool is_collected(struct pt_exchange *exchange, double deadline, void *subject)
{
    struct collection *collection = subject;
    for (; !collection->status && collection->taken < exchange->gate.others; collection->taken++) {
        int position;
        struct pt_bytes bytes;
        if (!pt_gate_collect(&exchange->gate, collection->taken, deadline, &position, &bytes))
            return false;
        free(collection->ours[position].data);
        collection->status = pt_blob_copy(bytes, &collection->ours[position], collection->error);
    }
    return true;
}

int pt_exchange_collect(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *ours,
                        int timeout, struct pt_error *error)
{
    if (!pt_exchange_leads(exchange)) {
        if (exchange->await(exchange, is_open, NULL, timeout, error))
            return -1;
        pt_gate_hand_in(&exchange->gate, exchange->local_task, pt_blob_bytes(mine));
        return 0;
    }
    struct collection collection = {.ours = ours, .error = error};
    if (exchange->local_tasks > 1 &&
        (exchange->await(exchange, is_collected, &collection, timeout, error) || collection.status))
        return -1;
    return pt_blob_copy(pt_blob_bytes(mine), &ours[0], error);
}

static bool is_shared(struct pt_exchange *exchange, double deadline, void *subject)
{
    return pt_gate_await(&exchange->gate, deadline, subject);
}

int pt_exchange_scatter(struct pt_exchange *exchange, const struct pt_blob *parts, int count,
                        struct pt_bytes *mine, int timeout, struct pt_error *error)
{
    if (!pt_exchange_leads(exchange))
        return exchange->await(exchange, is_shared, mine, timeout, error);
    pt_gate_share(&exchange->gate, parts, count);
    *mine = pt_blob_bytes(parts[0]);
    return 0;
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

bool pt_exchange_learn_peers(struct pt_exchange *exchange, const char *peers)
{
    exchange->peers = calloc(strlen(peers) / 2 + 1, sizeof *exchange->peers);
    bool among = false;
    for (char *end; exchange->peers && *peers; peers = end + (*end == ',')) {
        long peer = strtol(peers, &end, 10);
        if (end == peers || peer < 0 || peer >= exchange->tasks)
            return false;
        exchange->peers[exchange->local_tasks++] = (int)peer;
        exchange->local_task += peer < exchange->task;
        among |= peer == exchange->task;
    }
    if (!among)
        return false;
    qsort(exchange->peers, (size_t)exchange->local_tasks, sizeof *exchange->peers, by_number);
    exchange->leader = exchange->peers[0];
    return true;
}

bool pt_exchange_learn_from_slurm(struct pt_exchange *exchange)
{
    const char *own = getenv("SLURM_PROCID"), *count = getenv("SLURM_STEP_NUM_TASKS");
    const char *peers = getenv("SLURM_GTIDS");
    int64_t task, tasks;
    if (!own || !count || !peers || !pt_parse_integer(count, 1, PT_MAX_WORLD, &tasks) ||
        !pt_parse_integer(own, 0, tasks - 1, &task))
        return false;
    exchange->task = (int)task;
    exchange->tasks = (int)tasks;
    return pt_exchange_learn_peers(exchange, peers);
}

void pt_exchange_release(struct pt_exchange *exchange)
{
    pt_gate_close(&exchange->gate);
    free(exchange->peers);
}
