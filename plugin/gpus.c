#include "plugin/gpus.h"

#define SLURM_BACKWARD_COMPAT /* from 26.05, slurm_load_job() takes a plain id only with this */

#include <errno.h>
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"
#include "plugin/slurm_options.h"

/*
 * The job that srun runs in. Its variables do not tell of --gres, so slurmctld is asked. All zeros
 * if there is none, or nothing is known of it.
 */
struct job {
    int gpus_per_node; /* as asked for, which is what its steps inherit; 0 if in another way */
    int gpus, fewest;  /* as allocated: in all, and on any one node */
    int node_count;
    struct job_node {
        int gpus, cpus; /* `cpus` is INT_MAX if unknown */
    } * nodes;
};

#pragma weak slurm_load_job
#pragma weak slurm_free_job_info_msg

/* The variable is as in "16(x3),8". */
static void read_cpus(struct job *job)
{
    char *at = getenv("SLURM_JOB_CPUS_PER_NODE");
    for (int node = 0; at && node < job->node_count; at = *at == ',' ? at + 1 : NULL) {
        long cpus = strtol(at, &at, 10), repeats = 1;
        if (!strncmp(at, "(x", 2)) {
            repeats = strtol(at + 2, &at, 10);
            at += *at == ')';
        }
        for (; cpus > 0 && repeats > 0 && node < job->node_count; repeats--)
            job->nodes[node++].cpus = (int)pt_min(cpus, INT_MAX);
    }
}

static void take_record(const slurm_job_info_t *record, struct job *job)
{
    job->nodes = calloc(record->gres_detail_cnt, sizeof *job->nodes);
    if (!job->nodes)
        return;
    job->gpus_per_node = pt_gres_gpus(record->tres_per_node);
    job->node_count = (int)record->gres_detail_cnt;
    for (int node = 0; node < job->node_count; node++) {
        int gpus = pt_gres_gpus(record->gres_detail_str[node]);
        job->nodes[node] = (struct job_node){.gpus = gpus, .cpus = INT_MAX};
        job->gpus += gpus;
        job->fewest = node ? (int)pt_min(job->fewest, gpus) : gpus;
    }
    read_cpus(job);
}

static void read_job(int id, struct job *job)
{
    job_info_msg_t *reply;
    *job = (struct job){0};
    if (slurm_load_job(&reply, (uint32_t)id, SHOW_ALL | SHOW_DETAIL))
        return;
    /* The id of an array's last job also brings the others. */
    for (uint32_t i = 0; i < reply->record_count && !job->nodes; i++)
        if (reply->job_array[i].job_id == (uint32_t)id && reply->job_array[i].gres_detail_cnt)
            take_record(&reply->job_array[i], job);
    slurm_free_job_info_msg(reply);
}

/* At most how many tasks `nodes` of its nodes hold, at `per_node` or one for each GPU if fewer. */
static int room_in_job(const struct job *job, int nodes, int per_node, int cpus_per_task)
{
    int64_t total = 0, most = 0;
    for (const struct job_node *node = job->nodes; node < job->nodes + job->node_count; node++) {
        int64_t tasks = pt_min(pt_min(per_node, node->gpus), node->cpus / cpus_per_task);
        total += tasks;
        most = pt_max(most, tasks);
    }
    return (int)pt_min(total, most * nodes);
}

#define TO_THE_JOB "give sbatch or salloc"

/* A count is 0 if it was not given. */
struct gpu_request {
    const struct pt_spec *spec;
    struct job job;
    bool in_parts;
    int nodes, most_nodes; /* at least 1; and 0 for no limit */
    int tasks, tasks_per_node, tasks_per_gpu;
    int gpus, gpus_per_node, gpus_per_task;
    char type[PT_SLURM_VALUE_SIZE]; /* of `gpus`: "a100:", or "" */
};

static void read_nodes(struct gpu_request *request)
{
    char text[PT_SLURM_VALUE_SIZE], *end;
    request->nodes = (int)pt_max(strtol(pt_options_text("nodes", text), &end, 10), 1);
    request->most_nodes = *end == '-' ? (int)strtol(end + 1, NULL, 10) : request->nodes;
    if (request->job.nodes && !request->most_nodes && !request->tasks)
        request->most_nodes = request->nodes;
}

static void read_gpus(struct gpu_request *request)
{
    char text[PT_SLURM_VALUE_SIZE];
    if (!strcasecmp(pt_options_text("gres", text), "none"))
        return;
    request->gpus_per_node = pt_gres_gpus(text);
    if (!request->gpus_per_node)
        request->gpus_per_node = pt_gres_count(pt_options_text("gpus-per-node", text));
    request->gpus_per_task = pt_gres_count(pt_options_text("gpus-per-task", text));
    request->gpus = pt_gres_count(pt_options_text("gpus", request->type));
    char *colon = strrchr(request->type, ':');
    request->type[colon ? colon - request->type + 1 : 0] = '\0';
    if (!request->gpus && !request->gpus_per_node && !pt_options_has("gres") &&
        !pt_options_has("gpus-per-socket"))
        request->gpus_per_node = request->job.gpus_per_node;
}

static void read_request(struct gpu_request *request)
{
    request->tasks = pt_options_number("ntasks");
    request->tasks_per_node = pt_options_number("ntasks-per-node");
    request->tasks_per_gpu = pt_options_number("ntasks-per-gpu");
    read_nodes(request);
    read_gpus(request);
}

/* With these the user has said where tasks go, in a way that only Slurm can count. */
static bool is_laid_out(void)
{
    char text[PT_SLURM_VALUE_SIZE];
    return pt_options_has("ntasks-per-socket") || pt_options_has("ntasks-per-tres") ||
           strstr(pt_options_text("distribution", text), "arbitrary");
}

/* Whether the step's count of tasks, if it has one, is that of its job. */
static bool inherits_count(const struct gpu_request *request)
{
    const char *per_node = getenv("SLURM_NTASKS_PER_NODE");
    return request->job.nodes && (!request->tasks || pt_options_inherited('n')) &&
           (!request->tasks_per_node ||
            (per_node && strtol(per_node, NULL, 10) == request->tasks_per_node));
}

/* A job's count of tasks is for all of its GPUs, and not for a step that takes only some. */
static void drop_inherited_count(struct gpu_request *request)
{
    int64_t gpus = request->gpus ? request->gpus : (int64_t)request->nodes * request->gpus_per_node;
    int64_t tasks =
        request->tasks ? request->tasks : (int64_t)request->nodes * request->tasks_per_node;
    if (!inherits_count(request) || !gpus || gpus >= request->job.gpus || tasks <= gpus)
        return;
    request->tasks = request->tasks_per_node = 0;
    pt_options_unset("ntasks");
    pt_options_unset("ntasks-per-node");
}

/* One for each GPU, unless the layout has its size in it, and is smaller. */
static int tasks_for(const struct gpu_request *request, int64_t gpus)
{
    struct pt_spec spec = *request->spec;
    struct pt_error ignored;
    const struct pt_degrees *degrees = &spec.degrees;
    int64_t size =
        spec.world ? spec.world : (int64_t)degrees->dp * degrees->tp * degrees->pp * degrees->cp;
    gpus = pt_min(gpus, PT_MAX_WORLD);
    bool smaller = size >= request->nodes && size < gpus;
    return (int)(smaller && pt_spec_resolve(&spec, (int)gpus, &ignored) ? size : gpus);
}

/* `total` is 0 if the step's GPUs are not known. Each flag overrides the user's of that name. */
static int refuse_sharing(const struct gpu_request *request, int tasks, int gpus, int total,
                          struct pt_error *error)
{
    char flags[128] = "";
    if (total && request->tasks)
        pt_append(flags, sizeof flags, " --ntasks=%d", total);
    if (request->tasks_per_gpu)
        pt_append(flags, sizeof flags, " --ntasks-per-gpu=1");
    else if (request->gpus_per_node)
        pt_append(flags, sizeof flags, " --ntasks-per-node=%d", request->gpus_per_node);
    return pt_refuse(error, "%d tasks would share %d GPU%s, which NCCL refuses; %s%s", tasks, gpus,
                     gpus == 1 ? "" : "s", inherits_count(request) ? TO_THE_JOB : "ask for", flags);
}

static int check_sharing(const struct gpu_request *request, struct pt_error *error)
{
    int each = request->gpus_per_node, total = request->gpus;
    if (!total)
        total = (int)pt_min((int64_t)request->most_nodes * each, PT_MAX_WORLD);
    /* Beside --ntasks, --ntasks-per-node is only a limit. */
    int per_node = request->tasks ? (int)pt_min(request->tasks, request->tasks_per_node)
                                  : request->tasks_per_node;
    if (request->tasks_per_gpu > 1)
        return refuse_sharing(request, request->tasks_per_gpu, 1, total, error);
    if (each && per_node > each)
        return refuse_sharing(request, per_node, each, total, error);
    if (total && request->tasks > total)
        return refuse_sharing(request, request->tasks, total, total, error);
    return 0;
}

/* How many of the step's tasks the job has CPUs for; all of them outside a job. */
static int room(const struct gpu_request *request, int per_node)
{
    if (!request->job.nodes || pt_options_has("overcommit"))
        return request->tasks;
    return room_in_job(&request->job,
                       request->most_nodes ? request->most_nodes : request->job.node_count,
                       per_node, (int)pt_max(pt_options_number("cpus-per-task"), 1));
}

static int refuse_job(const struct gpu_request *request, int per_node, struct pt_error *error)
{
    const struct job *job = &request->job;
    char flags[64];
    if (job->gpus_per_node)
        snprintf(flags, sizeof flags, "--ntasks=%d --ntasks-per-node=%d",
                 job->node_count * job->gpus_per_node, job->gpus_per_node);
    else
        snprintf(flags, sizeof flags, "--ntasks=%d --gpus-per-task=1", job->gpus);
    return pt_refuse(error,
                     "the step needs %d tasks, but beside its GPUs the job has CPUs for only %d; "
                     "%s" TO_THE_JOB " %s",
                     request->tasks, room(request, per_node),
                     request->tasks_per_gpu ? "in place of --ntasks-per-gpu, " : "", flags);
}

/* Before 24.05, salloc would raise --ntasks to a multiple of --ntasks-per-node. */
static bool would_round_up(const struct gpu_request *request, int per_node)
{
    return SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(24, 5, 0) &&
           !strcmp(program_invocation_short_name, "salloc") && request->tasks &&
           (request->tasks % per_node || request->tasks / per_node < request->nodes);
}

/* Left to itself, Slurm starts one task on a node, or fills the first node with all it can. */
static int spread_evenly(struct gpu_request *request, struct pt_error *error)
{
    int gpus = request->gpus_per_node, per_node = gpus;
    if (!request->tasks && !request->tasks_per_node && request->most_nodes <= request->nodes)
        request->tasks = tasks_for(request, (int64_t)request->nodes * gpus);
    /* If the job lacks the GPUs themselves, Slurm says so. */
    if (room(request, gpus) < request->tasks && gpus <= request->job.fewest)
        return refuse_job(request, gpus, error);
    if (request->tasks_per_node)
        return 0;

    if (request->tasks)
        per_node = (int)pt_min(gpus, pt_ceil_div(request->tasks, request->nodes));
    while (per_node < gpus && room(request, per_node) < request->tasks)
        per_node++;
    if (request->tasks)
        pt_options_set("ntasks", "%d", request->tasks);
    if (!would_round_up(request, per_node))
        pt_options_set("ntasks-per-node", "%d", request->tasks_per_node = per_node);
    return 0;
}

static void give_each_task_a_gpu(struct gpu_request *request)
{
    char others[PT_SLURM_VALUE_SIZE];
    /* The two now mean the same, and with the first Slurm can fail to fit the step in its job. */
    if (pt_options_number("cpus-per-gpu")) {
        pt_options_set("cpus-per-task", "%d", pt_options_number("cpus-per-gpu"));
        pt_options_unset("cpus-per-gpu");
    }
    request->gpus_per_task = 1;
    pt_options_set("gpus-per-task", "%s1", request->type);
    /* From 23.11, Slurm has by now folded that option into this one, and reads only this. */
    if (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 11, 0))
        return;
    pt_options_text("tres-per-task", others);
    pt_options_set("tres-per-task", "%s%sgres/gpu%s%.*s=1", others, *others ? "," : "",
                   *request->type ? ":" : "", (int)pt_max((int64_t)strlen(request->type) - 1, 0),
                   request->type);
}

/* Slurm may put any share of --gpus on a node. Only --gpus-per-task makes the tasks follow. */
static int follow_gpus(struct gpu_request *request, struct pt_error *error)
{
    if (request->tasks_per_node && !request->tasks)
        return 0;
    if (!request->tasks)
        pt_options_set("ntasks", "%d", request->tasks = tasks_for(request, request->gpus));
    if (request->tasks != request->gpus || request->gpus_per_task || strchr(request->type, ','))
        return 0;
    if (room(request, request->gpus) < request->tasks && request->gpus <= request->job.gpus)
        return refuse_job(request, request->gpus, error);
    give_each_task_a_gpu(request);
    return 0;
}

/* A layout runs best on nodes that are alike, so --gpus is shared out evenly where it can be. */
static void even_out(struct gpu_request *request)
{
    int each = request->gpus / request->nodes;
    if (!request->gpus || request->gpus_per_node || request->gpus % request->nodes ||
        request->nodes != request->most_nodes || strchr(request->type, ',') ||
        (request->job.nodes && request->job.fewest < each))
        return;
    pt_options_unset("gpus");
    pt_options_set("gpus-per-node", "%s%d", request->type, request->gpus_per_node = each);
    request->gpus = 0;
}

/* sbatch has already put this option in the job's environment, where it excludes those above. */
static int keep_tasks_per_gpu(const struct gpu_request *request, struct pt_error *error)
{
    if (request->gpus_per_node)
        return 0;
    return pt_refuse(error,
                     "Slurm would give the job's CPUs to other nodes than its %d GPUs; in place of "
                     "--ntasks-per-gpu, ask for --ntasks=%d --gpus-per-task=%s1",
                     request->gpus, request->gpus, request->type);
}

static int count_tasks(struct gpu_request *request, bool is_srun, struct pt_error *error)
{
    if (request->gpus_per_task > 1 || is_laid_out())
        return 0;
    if (request->tasks_per_gpu && !request->gpus && !request->gpus_per_node)
        request->gpus = request->tasks / request->tasks_per_gpu;
    if (!request->gpus && !request->gpus_per_node)
        return 0;
    drop_inherited_count(request);
    even_out(request);
    if (check_sharing(request, error))
        return -1;
    if (request->tasks_per_gpu && !is_srun)
        return keep_tasks_per_gpu(request, error);

    pt_options_unset("ntasks-per-gpu");
    if (request->gpus && request->gpus_per_node && !request->tasks)
        request->tasks = tasks_for(request, request->gpus);
    return request->gpus_per_node ? spread_evenly(request, error) : follow_gpus(request, error);
}

/* Under device cgroups, a task that is bound to its GPU can open no other. */
static int unbind(const struct gpu_request *request, bool is_srun, struct pt_gpu_outcome *outcome,
                  struct pt_error *error)
{
    char binding[PT_SLURM_VALUE_SIZE], general[PT_SLURM_VALUE_SIZE];
    pt_options_text("gpu-bind", binding);
    const char *of_gpus = strstr(pt_options_text("tres-bind", general), "gpu:");
    bool typed = *binding ? !strstr(binding, "none")
                          : of_gpus && !strstr(of_gpus, "none") && !strstr(of_gpus, "per_task");
    bool alone =
        request->tasks_per_node == 1 || (request->tasks && request->tasks <= request->nodes);
    if (typed && !alone)
        return pt_refuse(error,
                         "the layout gives each rank its GPU, and the binding %s would hide its "
                         "peers' from it; ask for --gpu-bind=none",
                         *binding ? binding : general);
    /* pt_gpus_launch() cannot reach a component's options, and old releases need it. */
    if (request->in_parts && SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 11, 0))
        return 0;
    /* Only for a step: a job would pass it on to those that have no layout. */
    outcome->unbound = is_srun && !typed && (request->gpus_per_task || *binding || of_gpus);
    if (outcome->unbound)
        pt_options_set("gpu-bind", "none");
    return 0;
}

static void sum_up(const struct gpu_request *request, struct pt_gpu_outcome *outcome)
{
    char *letter = outcome->asked;
    bool sized = request->spec->world || request->spec->degrees.dp;
    if (!request->tasks && !request->tasks_per_node && !request->gpus_per_task && !sized &&
        !is_laid_out())
        *letter++ = PT_ASKED_NO_COUNT;
    if (request->gpus_per_task)
        *letter++ = PT_ASKED_PER_TASK;
    if (request->tasks_per_gpu)
        *letter++ = PT_ASKED_PER_GPU;
    if (request->in_parts)
        *letter = PT_ASKED_IN_PARTS;
}

int pt_gpus_complete(const struct pt_spec *spec, bool is_srun, bool in_parts,
                     struct pt_gpu_outcome *outcome, struct pt_error *error)
{
    *outcome = (struct pt_gpu_outcome){0};
    if (spec->per_node || !pt_options_available())
        return 0;
    in_parts |= is_srun && (pt_options_has("het-group") || getenv("SLURM_HET_SIZE"));
    struct gpu_request request = {.spec = spec, .in_parts = in_parts};
    if (is_srun && !in_parts && pt_options_number("jobid"))
        read_job(pt_options_number("jobid"), &request.job);
    read_request(&request);
    bool refused =
        count_tasks(&request, is_srun, error) || unbind(&request, is_srun, outcome, error);
    sum_up(&request, outcome);
    if (is_srun && !in_parts && !pt_options_has("jobid"))
        outcome->tasks = request.tasks;
    free(request.job.nodes);
    return refused ? -1 : 0;
}

/* `none` has kept srun from deriving a binding. On a node, 22.05 would drop the GPUs' variables. */
void pt_gpus_launch(const struct pt_gpu_outcome *outcome)
{
    if (outcome->unbound)
        pt_options_unset("gpu-bind");
}
