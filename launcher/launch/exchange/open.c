/* Choosing the exchange that a step has: PMIx, TCP, or none for a task that is alone. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "launcher/launch/exchange/exchange.h"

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
                     "this step has no PMIx and no rendezvous, through which its tasks could "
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
