#include "launcher/step/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "launcher/step/pmix.h"

/* How each starter numbers its tasks. mpirun comes first, since it may run inside a Slurm job. */
static const struct starter {
    const char *task, *tasks, *fix;
} starters[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "use Open MPI 4 or later"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
     "add --mpi=pmix to srun, or have exchange=pmix put in plugstack.conf"},
    {"PMI_RANK", "PMI_SIZE", "use srun, or Open MPI's mpirun"},
};

static int gather_alone(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                        int timeout, struct pt_error *error)
{
    (void)exchange;
    (void)timeout;
    all[0] = (struct pt_blob){malloc(mine.size), mine.size};
    if (!all[0].data)
        return pt_out_of_memory(error);
    memcpy(all[0].data, mine.data, mine.size);
    return 0;
}

static void abort_alone(struct pt_exchange *exchange)
{
    free(exchange);
}

static int close_alone(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    (void)timeout;
    (void)error;
    free(exchange);
    return 0;
}

static int open_alone(struct pt_exchange **exchange, struct pt_error *error)
{
    *exchange = malloc(sizeof **exchange);
    if (!*exchange)
        return pt_out_of_memory(error);
    **exchange = (struct pt_exchange){.tasks = 1,
                                      .local_tasks = 1,
                                      .gather = gather_alone,
                                      .abort = abort_alone,
                                      .close = close_alone};
    return 0;
}

static int open_together(const struct starter *starter, struct pt_exchange **exchange,
                         struct pt_error *error)
{
#ifdef HAVE_PMIX
    if (getenv("PMIX_NAMESPACE"))
        return pt_pmix_open(exchange, error);
    return pt_refuse(error, "this step has no PMIx, through which its tasks find each other; %s",
                     starter->fix);
#else
    (void)starter;
    (void)exchange;
    return pt_refuse(error, "this pentad was built without PMIx, so it can place one task only; "
                            "configure it --with-pmix");
#endif
}

int pt_exchange_open(struct pt_exchange **exchange, struct pt_error *error)
{
    for (int i = 0; i < PT_COUNT(starters); i++) {
        const char *task = getenv(starters[i].task), *tasks = getenv(starters[i].tasks);
        if (!task || !tasks)
            continue;
        if (!strcmp(tasks, "1") && !getenv("SLURM_HET_SIZE"))
            break;
        if (!open_together(&starters[i], exchange, error))
            return 0;
        /* A step without PMIx lacks it everywhere; a breakdown may be this task's alone. */
        if (error->status == PT_BAD_INPUT && strcmp(task, "0") != 0)
            error->message[0] = '\0';
        return -1;
    }
    return open_alone(exchange, error);
}
