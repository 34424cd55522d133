#include "worker/parallel/job.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/signals.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "worker/parallel/progress.h"
#include "worker/parallel/supervisor.h"

enum { SCANCEL_SECONDS = 30 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool read_number(const char *name, int low, int high, int *number)
{
    int64_t value;
    if (!variable(name) || !pt_parse_integer(variable(name), low, high, &value))
        return false;
    *number = (int)value;
    return true;
}

/* Without a layout, each of several tasks would train alone, and all would write the same files. */
static int check_alone(struct pt_job *job, struct pt_error *error)
{
    static const char *const launchers[][2] = {
        {"WORLD_SIZE", "RANK"},
        {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
        {"PMI_SIZE", "PMI_RANK"},
        {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    };
    for (int i = 0; i < PT_COUNT(launchers); i++) {
        int tasks;
        if (!read_number(launchers[i][0], 2, INT_MAX, &tasks))
            continue;
        read_number(launchers[i][1], 0, INT_MAX, &job->rank);
        return pt_refuse(error,
                         "this is one of %d tasks (%s), but there is no layout; give srun "
                         "--parallel-layout=dp=%d, or start it through pentad run",
                         tasks, launchers[i][0], tasks);
    }
    return 0;
}

static int refuse_variable(const char *name, struct pt_error *error)
{
    return pt_refuse(error,
                     "PENTAD_LAYOUT is set, but %s is missing or wrong; let srun "
                     "--parallel-layout or pentad run set them all, or unset PENTAD_LAYOUT",
                     name);
}

/* The first rank to exit gets the others a SIGTERM, which would become the step's status. */
static void outlive_others(void)
{
    signal(SIGTERM, SIG_IGN);
}

static int refuse_per_node(struct pt_job *job, struct pt_error *error)
{
    outlive_others();
    sleep(1);                                          /* for the other nodes to get this far */
    read_number("GROUP_RANK", 0, INT_MAX, &job->rank); /* so that one node alone tells */
    return pt_refuse(error, "the layout says per-node, but pentad-train starts no ranks of its "
                            "own; leave per-node out, and run one task per GPU");
}

static int read_place(struct pt_job *job, struct pt_store_options *store, struct pt_error *error)
{
    if (!read_number("WORLD_SIZE", 1, PT_MAX_WORLD, &store->world))
        return refuse_variable("WORLD_SIZE", error);
    if (!read_number("RANK", 0, store->world - 1, &job->rank))
        return refuse_variable("RANK", error);
    if (!read_number("LOCAL_WORLD_SIZE", 1, store->world, &job->local.local_size))
        return refuse_variable("LOCAL_WORLD_SIZE", error);
    if (!read_number("LOCAL_RANK", 0, job->local.local_size - 1, &job->local.local_rank))
        return refuse_variable("LOCAL_RANK", error);
    if (!read_number("MASTER_PORT", 1, UINT16_MAX, &store->port))
        return refuse_variable("MASTER_PORT", error);
    store->rank = job->rank;
    store->address = variable("MASTER_ADDR");
    store->secret = variable("PENTAD_SECRET");
    if (!store->address || !store->secret)
        return refuse_variable(store->address ? "PENTAD_SECRET" : "MASTER_ADDR", error);
    job->layout_model = variable("PENTAD_LAYOUT_MODEL");
    return 0;
}

static int put(void *store, const char *key, const void *value, size_t size, struct pt_error *error)
{
    return pt_store_put(store, key, value, size, error);
}

static int get(void *store, const char *key, void *value, size_t size, struct pt_error *error)
{
    return pt_store_get(store, key, value, size, error);
}

/* Under mpirun, the step is mpirun's, which ends its ranks itself. */
static bool is_slurm_task(void)
{
    return variable("SLURM_JOB_ID") && variable("SLURM_STEP_ID") &&
           !variable("OMPI_COMM_WORLD_RANK");
}

/* srun waits for every task, so a rank that cannot exit would hold the job to its time limit. */
static void cancel_step(const struct pt_error *failure)
{
    pt_print_line(stderr, "pentad-train: %s", failure->message);
    pt_supervisor_tell_failure(failure);
    sleep(1); /* srun drops the output that is on its way when a task is killed */
    char step[64];
    snprintf(step, sizeof step, "%s.%s", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
    const struct pt_subprocess scancel = {
        .argv = (const char *[]){"scancel", "--signal=KILL", step, NULL},
        /* A user's SCANCEL_* could make it ask, or spare the job; SLURM_CLUSTERS, hit other jobs.
         */
        .unset = (const char *[]){"SCANCEL_", "SLURM_CLUSTERS=", NULL},
        .timeout = SCANCEL_SECONDS,
        .spared = true,
    };
    struct pt_subprocess_result result;
    struct pt_error error;
    if (pt_subprocess_run(&scancel, &result, &error))
        pt_print_line(stderr, "pentad-train: cannot run scancel: %s; if step %s stays, cancel it",
                      result.start_errno ? strerror(result.start_errno) : error.message, step);
    free(result.output);
}

int pt_job_join(struct pt_job *job, void (*on_failure)(const struct pt_error *, bool report),
                struct pt_error *error)
{
    pt_fill_standard_streams();
    *job = (struct pt_job){.local.local_size = 1};
    if (variable("SLURMD_NODENAME"))
        snprintf(job->node, sizeof job->node, "%s", variable("SLURMD_NODENAME"));
    else
        gethostname(job->node, sizeof job->node - 1);
    struct pt_store_options store = {
        .address = "",
        .secret = "",
        .node = job->node,
        .world = 1,
        .on_failure = on_failure,
        .on_notice = outlive_others,
        .on_hang = is_slurm_task() ? cancel_step : NULL,
        .explain = pt_explain_hang,
    };

    const char *layout = variable("PENTAD_LAYOUT");
    if (pt_spec_parse(layout ? layout : "", &job->spec, error)) {
        pt_error_prefix(error, "PENTAD_LAYOUT");
        return -1;
    }
    if (job->spec.per_node)
        return refuse_per_node(job, error);
    if (layout ? read_place(job, &store, error) : check_alone(job, error))
        return -1;
    if (pt_spec_resolve(&job->spec, store.world, error)) {
        pt_error_prefix(error, "PENTAD_LAYOUT");
        return -1;
    }
    store.timeout = job->timeout = job->spec.timeout ? job->spec.timeout : PT_DEFAULT_TIMEOUT;
    if (pt_store_open(&store, &job->store, error))
        return -1;
    job->rendezvous = (struct pt_rendezvous){job->rank, store.world, job->store, put, get};
    return 0;
}

void pt_job_leave(struct pt_job *job)
{
    pt_store_close(job->store);
}

int pt_job_blame_node(const struct pt_job *job, struct pt_error *error)
{
    if (error->status == PT_FAILED && variable("SLURMD_NODENAME"))
        pt_append(error->message, sizeof error->message, PT_BLAME "%s", job->node);
    return -1;
}
