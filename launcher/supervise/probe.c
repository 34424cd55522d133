#include "launcher/supervise/probe.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/installation.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/launch/step.h"
#include "launcher/process.h"

enum {
    ANSWER_MS = 30000,   /* that a node may take */
    SUSPECT_MS = 1500,   /* that a suspect or a quiet one may, beyond twice as long as the others */
    DRAIN_SECONDS = 120, /* for killed tasks to go; Slurm's own limit is 60 by default */
    SURVEY_SECONDS = 300,
    OWN_WORDS = 32,
    PROBED = PT_NODE_USABLE | PT_NODE_SUSPECT | PT_NODE_QUIET,
};

/* srun's options for one task on each of some nodes. */
struct helper_step {
    char nodes[32], tasks[32];
    char *nodelist;
};

static int describe_helper(const struct pt_allocation *allocation, unsigned roles,
                           struct helper_step *step, struct pt_error *error)
{
    char *list = pt_allocation_list(allocation, roles);
    snprintf(step->nodes, sizeof step->nodes, "--nodes=%d", pt_allocation_count(allocation, roles));
    snprintf(step->tasks, sizeof step->tasks, "--ntasks=%d",
             pt_allocation_count(allocation, roles));
    bool failed = !list || asprintf(&step->nodelist, "--nodelist=%s", list) < 0;
    free(list);
    return failed ? pt_out_of_memory(error) : 0;
}

static const char **add_srun(const char **argv, const struct helper_step *step)
{
    const char *const words[] = {"srun",         step->nodes,           step->tasks,
                                 step->nodelist, "--ntasks-per-node=1", "--overlap",
                                 "--input=none", "--output=all",        "--export=ALL"};
    memcpy(argv, words, sizeof words);
    return argv + PT_COUNT(words);
}

/* What the job leaves for the user's step: its layout, its container, its count of tasks. */
static void forget_users_options(void)
{
    static const char *const prefixes[] = {
        "SLURM_SPANK_",  "_SLURM_SPANK_",      "PENTAD_PARALLEL_LAYOUT=", "SLURM_NTASKS",
        "SLURM_NPROCS=", "SLURM_DISTRIBUTION", "SLURM_LABELIO=",          "SLURM_STDERRMODE=",
        "SRUN_ERROR=",   "SRUN_CONTAINER",     "SLURM_CONTAINER"};
    for (int i = 0; i < PT_COUNT(prefixes); i++)
        pt_unset_prefixed(prefixes[i]);
}

/* Probing. */

#define MARK "pentad-probe "
static const char script[] =
    "tasks=$([ -z \"$0\" ] || scontrol listpids \"$0\" \"$SLURMD_NODENAME\" 2>/dev/null | sed 1d)\n"
    "echo \"" MARK "${tasks:+busy} $SLURMD_NODENAME\"";

enum node_answer { SILENT, BUSY, CLEAR };

struct node_probe {
    struct pt_allocation *allocation;
    enum node_answer *answers; /* by node */
};

static void prepare_probe(void *unused)
{
    static const char *const prefixes[] = {
        "SLURM_GPUS", "SLURM_TRES_", "SLURM_CPUS_PER_GPU=", "SLURM_MEM_PER_GPU=", "SLURM_GPU_"};
    (void)unused;
    forget_users_options();
    for (int i = 0; i < PT_COUNT(prefixes); i++)
        pt_unset_prefixed(prefixes[i]);
}

static void take_answer(void *context, char *line)
{
    struct node_probe *probe = context;
    char *rest = strstr(line, MARK);
    if (!rest)
        return;
    rest += strlen(MARK);
    bool busy = *strsep(&rest, " ");
    int node = rest ? pt_allocation_find(probe->allocation, rest) : -1;
    if (node >= 0)
        probe->answers[node] = busy ? BUSY : CLEAR;
}

static int count_answers(const struct node_probe *probe, unsigned roles, enum node_answer answer)
{
    int count = 0;
    for (int node = 0; node < probe->allocation->nodes.count; node++)
        count += probe->allocation->roles[node] & roles && probe->answers[node] == answer;
    return count;
}

/* A suspect is left out whatever it answers, and a quiet node has had its time already. */
static void await_answers(struct node_probe *probe, struct pt_srun_child *srun)
{
    struct pt_stopwatch watch = {0};
    int64_t deadline = ANSWER_MS;
    bool has_others = pt_allocation_count(probe->allocation, PT_NODE_USABLE);
    while (!srun->ended && pt_stopwatch_read(&watch) < deadline &&
           !pt_signals_take(&probe->allocation->signals, 0)) {
        pt_child_follow(srun);
        if (has_others && !count_answers(probe, PT_NODE_USABLE, SILENT))
            deadline = pt_min(deadline, 2 * watch.elapsed + SUSPECT_MS);
    }
}

static int ask_nodes(struct node_probe *probe, const char *step, struct pt_error *error)
{
    struct pt_allocation *allocation = probe->allocation;
    struct helper_step helper;
    if (describe_helper(allocation, PROBED, &helper, error))
        return -1;
    const char *argv[OWN_WORDS] = {0};
    const char *const words[] = {
        "--job-name=pentad-probe", "--gres=none", "--mpi=none", "/bin/sh", "-c", script, step};
    memcpy(add_srun(argv, &helper), words, sizeof words);
    struct pt_srun_child srun = {argv, &allocation->signals, prepare_probe, take_answer,
                                 .context = probe};
    memset(probe->answers, 0, (size_t)allocation->nodes.count * sizeof *probe->answers);
    int status = pt_child_start(&srun, error);
    if (!status) {
        await_answers(probe, &srun);
        pt_child_finish(&srun);
    }
    free(helper.nodelist);
    return status;
}

/* If none has answered, the probe itself did not run, and says nothing of any node. */
static void judge_nodes(const struct node_probe *probe, bool last)
{
    const struct pt_allocation *allocation = probe->allocation;
    bool ran = count_answers(probe, ~0U, SILENT) < allocation->nodes.count &&
               !allocation->signals.stop && !allocation->signals.cancel;
    for (int node = 0; node < allocation->nodes.count; node++) {
        enum pt_node_role *role = &allocation->roles[node];
        enum node_answer answer = probe->answers[node];
        if (*role & PROBED && ran && answer == SILENT)
            *role = PT_NODE_LOST;
        else if (*role == PT_NODE_SUSPECT || (*role & PT_NODE_USABLE && last && answer == BUSY))
            *role = PT_NODE_BLAMED;
    }
}

int pt_probe_nodes(struct pt_allocation *allocation, const char *step, struct pt_error *error)
{
    struct node_probe probe = {allocation,
                               calloc((size_t)allocation->nodes.count, sizeof *probe.answers)};
    int status = probe.answers ? 0 : pt_out_of_memory(error);
    double began = pt_now();
    while (!status && pt_allocation_count(allocation, PROBED) &&
           !(status = ask_nodes(&probe, step, error))) {
        double waited = pt_now() - began;
        judge_nodes(&probe, waited > DRAIN_SECONDS);
        if (!count_answers(&probe, PT_NODE_USABLE, BUSY) ||
            pt_signals_take(&allocation->signals, fmin(waited / 4, 5)))
            break;
    }
    free(probe.answers);
    return status;
}

/* Surveying: a launch that starts nothing, and so sees the site's settings and the partition's. */

struct survey_step {
    const struct pt_srun_command *command;
    int nodes;
    const char *argv[OWN_WORDS];
};

static int become_survey(const void *context)
{
    const struct survey_step *step = context;
    struct pt_error error;
    pt_srun_command_resize_job(step->command, step->nodes);
    forget_users_options();
    setenv(PT_DESCRIBE_VARIABLE, "1", 1);
    pt_exec((char *const *)step->argv, &error);
    puts(error.message);
    return error.status;
}

static void write_survey(const char **argv, const struct helper_step *helper, const char *self)
{
    const char *const meet[] = {self, "meet", "--"};
    const char *const with_plugin[] = {"--parallel-layout=bind=none", "/bin/true"};
    const char *const without[] = {self, "run", "--layout=bind=none", "/bin/true"};
    bool has_plugin = pt_srun_has_plugin();
    if (!has_plugin)
        argv = mempcpy(argv, meet, sizeof meet);
    argv = add_srun(argv, helper);
    *argv++ = "--job-name=pentad-survey";
    memcpy(argv, has_plugin ? with_plugin : without,
           has_plugin ? sizeof with_plugin : sizeof without);
}

static int read_hosts(const struct pt_allocation *allocation, char *lines,
                      struct pt_surveyed_nodes *survey, struct pt_error *error)
{
    const char *complaint = "srun says nothing";
    int heard = 0;
    for (char *line; (line = strsep(&lines, "\n"));) {
        struct pt_host host;
        struct pt_node hardware;
        if (!pt_step_read_host(line, &host, &hardware)) {
            complaint = *line && !heard ? line : complaint;
            continue;
        }
        int node = pt_allocation_find(allocation, host.name);
        if (node < 0 || survey->hosts[node].node) {
            pt_node_free(&hardware);
            continue;
        }
        survey->hardware[node] = hardware;
        survey->hosts[node] = host;
        survey->hosts[node].node = &survey->hardware[node];
        heard++;
    }
    return heard < pt_allocation_count(allocation, PT_NODE_USABLE)
               ? pt_fail(error, "the nodes' survey failed: %s", complaint)
               : 0;
}

int pt_survey_nodes(struct pt_allocation *allocation, const struct pt_srun_command *command,
                    struct pt_surveyed_nodes *survey, struct pt_error *error)
{
    char self[PATH_MAX];
    struct helper_step helper;
    survey->hosts = calloc((size_t)allocation->nodes.count, sizeof *survey->hosts);
    survey->hardware = calloc((size_t)allocation->nodes.count, sizeof *survey->hardware);
    if (!survey->hosts || !survey->hardware)
        return pt_out_of_memory(error);
    survey->count = allocation->nodes.count;
    if (pt_own_path(self, error) || describe_helper(allocation, PT_NODE_USABLE, &helper, error))
        return -1;
    struct survey_step step = {.command = command,
                               .nodes = pt_allocation_count(allocation, PT_NODE_USABLE)};
    write_survey(step.argv, &helper, self);
    const struct pt_subprocess srun = {.function = become_survey,
                                       .context = &step,
                                       .stderr_mode = PT_STDERR_MERGE,
                                       .timeout = SURVEY_SECONDS};
    struct pt_subprocess_result result;
    bool failed = pt_subprocess_call(&srun, &result, error) ||
                  read_hosts(allocation, result.output, survey, error);
    free(result.output);
    free(helper.nodelist);
    return failed ? -1 : 0;
}

void pt_surveyed_nodes_free(struct pt_surveyed_nodes *survey)
{
    for (int node = 0; node < survey->count; node++)
        pt_node_free(&survey->hardware[node]);
    free(survey->hosts);
    free(survey->hardware);
    *survey = (struct pt_surveyed_nodes){0};
}
