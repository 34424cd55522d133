#include "launcher/supervise/allocation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/process.h"

enum { FIRST_PAUSE = 2, LONGEST_PAUSE = 60 }; /* seconds, while slurmctld does not answer */

/* The caller frees the output, even after a failure. */
static int ask_slurm(const char *const *argv, char **output, struct pt_error *error)
{
    /* A user's defaults could hide the job, change the format or lead to another cluster. */
    const struct pt_subprocess command = {
        .argv = argv,
        .unset = (const char *[]){"SQUEUE_", "SCONTROL_", "SCANCEL_", "SLURM_CLUSTERS=", NULL},
        .stderr_mode = PT_STDERR_MERGE};
    struct pt_subprocess_result result;
    int status = pt_subprocess_run(&command, &result, error);
    *output = result.output;
    if (status || result.exit_status == 0)
        return status;
    return pt_fail(error, "`%s %s` %s: %.*s", argv[0], argv[1], result.ending,
                   (int)strcspn(result.output, "\n"), result.output);
}

static enum pt_job_state read_state(const char *state, const char *reason)
{
    static const char *const alive[] = {"RUNNING",  "CONFIGURING", "SIGNALING",
                                        "RESIZING", "SUSPENDED",   "STOPPED"};
    for (int i = 0; i < PT_COUNT(alive); i++)
        if (!strcmp(state, alive[i]))
            return PT_JOB_RUNNING;
    return strcmp(reason, "TimeLimit") ? PT_JOB_ENDING : PT_JOB_OUT_OF_TIME;
}

static int enrol_nodes(struct pt_allocation *allocation, const char *hostlist,
                       struct pt_error *error)
{
    if (pt_hostlist_expand(&allocation->nodes, hostlist, error))
        return -1;
    int count = allocation->nodes.count;
    allocation->by_name = calloc((size_t)count, sizeof *allocation->by_name);
    allocation->roles = calloc((size_t)count, sizeof *allocation->roles);
    if (!allocation->by_name || !allocation->roles)
        return pt_out_of_memory(error);
    for (int node = 0; node < count; node++) {
        allocation->by_name[node] = (struct pt_name){allocation->nodes.names[node], node};
        allocation->roles[node] = PT_NODE_SPARE;
    }
    pt_names_sort(allocation->by_name, count);
    return 0;
}

/* Under --no-kill, Slurm takes a node that is down out of the job. */
static int mark_missing(struct pt_allocation *allocation, const char *hostlist,
                        struct pt_error *error)
{
    struct pt_hostlist now = {0};
    bool *present = calloc((size_t)allocation->nodes.count, sizeof *present);
    int status = present ? pt_hostlist_expand(&now, hostlist, error) : pt_out_of_memory(error);
    for (int i = 0; !status && i < now.count; i++)
        if (pt_allocation_find(allocation, now.names[i]) >= 0)
            present[pt_allocation_find(allocation, now.names[i])] = true;
    for (int node = 0; !status && node < allocation->nodes.count; node++)
        if (!present[node] && allocation->roles[node] != PT_NODE_RETIRED)
            allocation->roles[node] = PT_NODE_LOST;
    free(present);
    pt_hostlist_free(&now);
    return status;
}

static int read_job(struct pt_allocation *allocation, char *lines, struct pt_error *error)
{
    /* The id of one task of an array can list them all. */
    for (char *rest; (rest = strsep(&lines, "\n"));) {
        const char *id = strsep(&rest, "|"), *state = strsep(&rest, "|");
        const char *nodes = strsep(&rest, "|"), *excluded = strsep(&rest, "|");
        if (!rest || strcmp(id, allocation->job) != 0)
            continue;
        allocation->state = read_state(state, rest);
        free(allocation->excluded);
        if (!(allocation->excluded = strdup(strcmp(excluded, "(null)") ? excluded : "")))
            return pt_out_of_memory(error);
        if (allocation->state != PT_JOB_RUNNING)
            return 0;
        return (allocation->roles ? mark_missing : enrol_nodes)(allocation, nodes, error);
    }
    allocation->state = PT_JOB_ENDING;
    return 0;
}

int pt_allocation_refresh(struct pt_allocation *allocation, struct pt_error *error)
{
    const char *const squeue[] = {"squeue",     "--jobs",       allocation->job,
                                  "--noheader", "--states=all", "--format=%A|%T|%N|%x|%r",
                                  NULL};
    for (int pause = FIRST_PAUSE;; pause = (int)pt_min(INT64_C(2) * pause, LONGEST_PAUSE)) {
        char *lines;
        bool answered =
            !ask_slurm(squeue, &lines, error) || (lines && strstr(lines, "Invalid job id"));
        int status = answered ? read_job(allocation, lines, error) : -1;
        free(lines);
        if (answered || allocation->signals.cancel)
            return status;
        if (pause == FIRST_PAUSE)
            pt_print_line(stderr, "pentad: %s; waiting for slurmctld", error->message);
        pt_signals_take(&allocation->signals, pause);
    }
}

int pt_allocation_open(struct pt_allocation *allocation, struct pt_error *error)
{
    int id;
    *allocation = (struct pt_allocation){.job = getenv("SLURM_JOB_ID")};
    if (!pt_getenv_int("SLURM_JOB_ID", 1, INT_MAX, &id))
        return pt_refuse(
            error, "supervise needs a job's nodes; run it in a batch script, or under salloc");
    if (pt_check_command("squeue", error) || pt_check_command("scontrol", error))
        return -1;
    pt_signals_hold(&allocation->signals);
    if (pt_allocation_refresh(allocation, error))
        return -1;
    if (allocation->state != PT_JOB_RUNNING)
        return pt_refuse(error, "job %d is not running; submit another", id);
    return 0;
}

void pt_allocation_close(struct pt_allocation *allocation)
{
    pt_hostlist_free(&allocation->nodes);
    free(allocation->excluded);
    free(allocation->by_name);
    free(allocation->roles);
}

int pt_allocation_find(const struct pt_allocation *allocation, const char *name)
{
    return pt_names_find(allocation->by_name, allocation->nodes.count, name);
}

int pt_allocation_count(const struct pt_allocation *allocation, unsigned roles)
{
    int count = 0;
    for (int node = 0; node < allocation->nodes.count; node++)
        count += (allocation->roles[node] & roles) != 0;
    return count;
}

char *pt_allocation_list(const struct pt_allocation *allocation, unsigned roles)
{
    const char **names = calloc((size_t)allocation->nodes.count, sizeof *names);
    if (!names)
        return NULL;
    int count = 0;
    for (int node = 0; node < allocation->nodes.count; node++)
        if (allocation->roles[node] & roles)
            names[count++] = allocation->nodes.names[node];
    char *list = count ? pt_hostlist_compress(names, count) : strdup("");
    free(names);
    return list;
}

void pt_allocation_recast(struct pt_allocation *allocation, enum pt_node_role from,
                          enum pt_node_role to)
{
    for (int node = 0; node < allocation->nodes.count; node++)
        if (allocation->roles[node] == from)
            allocation->roles[node] = to;
}

void pt_allocation_assign(struct pt_allocation *allocation, const char *hostlist, unsigned roles,
                          enum pt_node_role role)
{
    struct pt_hostlist named = {0};
    struct pt_error unreadable; /* it then names nobody */
    int count = pt_hostlist_expand(&named, hostlist, &unreadable) ? 0 : named.count;
    for (int i = 0; i < count; i++) {
        int node = pt_allocation_find(allocation, named.names[i]);
        if (node >= 0 && allocation->roles[node] & roles)
            allocation->roles[node] = role;
    }
    pt_hostlist_free(&named);
}

void pt_allocation_find_step(const struct pt_allocation *allocation, pid_t srun,
                             char step[PT_STEP_ID_SIZE])
{
    const char *const scontrol[] = {"scontrol", "--oneliner",    "show",
                                    "step",     allocation->job, NULL};
    char *output;
    struct pt_error unknown;
    char *lines = ask_slurm(scontrol, &output, &unknown) ? NULL : output;
    step[0] = '\0';
    for (const char *line; (line = strsep(&lines, "\n"));) {
        const char *host = strstr(line, " SrunHost:Pid="), *dot = strchr(line, '.');
        const char *pid = host ? strchr(host + sizeof " SrunHost:Pid", ':') : NULL;
        if (pid && dot && strtol(pid + 1, NULL, 10) == srun)
            snprintf(step, PT_STEP_ID_SIZE, "%s.%ld", allocation->job, strtol(dot + 1, NULL, 10));
    }
    free(output);
}

static int tell_slurm(const char *const *argv, struct pt_error *error)
{
    char *output;
    int status = ask_slurm(argv, &output, error);
    free(output);
    return status;
}

int pt_allocation_terminate_step(const struct pt_allocation *allocation, pid_t srun,
                                 struct pt_error *error)
{
    char step[PT_STEP_ID_SIZE];
    pt_allocation_find_step(allocation, srun, step);
    if (!*step)
        return pt_fail(error, "the step has not started");
    return tell_slurm((const char *[]){"scancel", "--signal=TERM", step, NULL}, error);
}

int pt_allocation_requeue(const struct pt_allocation *allocation, const char *excluded,
                          struct pt_error *error)
{
    if (tell_slurm((const char *[]){"scontrol", "requeue", allocation->job, NULL}, error))
        return pt_fail(error, "%s; submit the job again, with sbatch --requeue%s%s", error->message,
                       *excluded ? " --exclude=" : "", excluded);
    if (!*excluded)
        return 0;
    /* Only a pending job's nodes can be changed. */
    char job[32], *nodes;
    snprintf(job, sizeof job, "JobId=%s", allocation->job);
    if (asprintf(&nodes, "ExcNodeList=%s", excluded) < 0)
        return pt_out_of_memory(error);
    int status = tell_slurm((const char *[]){"scontrol", "update", job, nodes, NULL}, error);
    free(nodes);
    return status ? pt_fail_in(error, "the job is requeued, but may get %s again", excluded) : 0;
}
