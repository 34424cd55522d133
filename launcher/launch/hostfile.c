/*
 * `pentad hostfile`: the placement, for programs that take their rank from MPI.
 *
 * MPI's ranks are Slurm's task numbers, which are fixed before the plugin runs. So a step that does
 * nothing finds the placement, and the real one is then laid out in that order. The search starts
 * from Slurm's order and may improve on its own result, so steps are run until one moves no task.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/installation.h"
#include "common/options.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "launcher/process.h"
#include "topology/layout/spec.h"

/* A site's TaskProlog may print too. With per-node, a task has no RANK. */
#define MARK "pentad-hostfile "
static const char script[] =
    "echo " MARK "${RANK-$GROUP_RANK} $SLURM_STEP_NUM_TASKS $SLURMD_NODENAME";

enum { MAX_STEPS = 8, OWN_WORDS = 24 };

struct hostfile_request {
    const char *layout, *model;
    struct pt_parsed srun; /* its operands are srun's options */
    bool has_plugin;
    char self[PATH_MAX];
};

struct order {
    int tasks, heard;
    char (*nodes)[PT_HOST_NAME_SIZE]; /* by rank */
};

/* srun's options for a step in a given order. With -N, it would cut the list short without both. */
struct arrangement {
    char nodelist[48], ntasks[32];
};

#define AT(member) PT_OPTION_AT(struct hostfile_request, member)

static const struct pt_option options[] = {
    {"--layout", "SPEC", "as for --parallel-layout", AT(layout)},
    {"--model", "PATH", "as for --parallel-layout-model", AT(model)},
};

static const struct pt_syntax syntax = {
    "Usage: pentad hostfile --layout SPEC [OPTION]... [-- SRUN-OPTION...]\n"
    "Inside a job: prints each task's node, in the order of the ranks. With that file as\n"
    "SLURM_HOSTFILE, `srun -m arbitrary -n LINES` makes Slurm's and MPI's ranks equal RANK.\n"
    "Give it the layout and the options that this srun will have.\n",
    NULL, options, PT_COUNT(options), .takes_operands = true};

static int check_request(const struct hostfile_request *request, struct pt_error *error)
{
    struct pt_spec spec;
    if (!request->layout)
        return pt_refuse(error, "hostfile needs a layout; add, say, --layout tp=2");
    if (pt_spec_parse(request->layout, &spec, error))
        return -1;
    if (spec.off)
        return pt_refuse(error, "the layout is off, so Slurm's order stands; use no hostfile");
    if (spec.automatic && !request->model)
        return pt_refuse(error, "auto needs a model to plan for; add --model config.json");
    if (request->srun.operand_count && request->srun.operands[0][0] != '-')
        return pt_refuse(error,
                         "hostfile takes srun's options, and no command such as '%s'; leave it out",
                         request->srun.operands[0]);
    if (!getenv("SLURM_JOB_ID"))
        return pt_refuse(error,
                         "hostfile needs a job's nodes; run it in a batch script, or under salloc");
    return pt_check_command("srun", error);
}

/* `argv` has room for OWN_WORDS and the user's, and is all NULL. */
static void write_command(const struct hostfile_request *request, const struct arrangement *given,
                          const char **argv)
{
    bool plugin = request->has_plugin;
    if (!plugin) {
        *argv++ = request->self;
        *argv++ = "meet";
        *argv++ = "--";
    }
    *argv++ = "srun";
    for (int i = 0; i < request->srun.operand_count; i++)
        *argv++ = request->srun.operands[i];
    *argv++ = "--input=none";
    *argv++ = "--output=all";
    *argv++ = given ? "--distribution=arbitrary" : "--distribution=block";
    if (given) {
        *argv++ = given->nodelist;
        *argv++ = given->ntasks;
    }
    if (!plugin) {
        *argv++ = request->self;
        *argv++ = "run";
    }
    *argv++ = plugin ? "--parallel-layout" : "--layout";
    *argv++ = request->layout;
    if (request->model) {
        *argv++ = plugin ? "--parallel-layout-model" : "--model";
        *argv++ = request->model;
    }
    *argv++ = "/bin/sh";
    *argv++ = "-c";
    *argv = script;
}

static int take_line(char *line, struct order *order, struct pt_error *error)
{
    char *rest = strstr(line, MARK);
    if (!rest)
        return 0;
    rest += strlen(MARK);
    const char *rank_text = strsep(&rest, " "), *count = strsep(&rest, " ");
    const char *node = strsep(&rest, "\r");
    int64_t rank, tasks;
    if (!node || !pt_parse_integer(count, 1, PT_MAX_WORLD, &tasks) ||
        (order->nodes && tasks != order->tasks) ||
        !pt_parse_integer(rank_text, 0, tasks - 1, &rank))
        return pt_fail(error, "a task has no rank; check this cluster with `pentad doctor`");
    if (!order->nodes && !(order->nodes = calloc((size_t)tasks, sizeof *order->nodes)))
        return pt_out_of_memory(error);
    order->tasks = (int)tasks;
    order->heard += !order->nodes[rank][0];
    snprintf(order->nodes[rank], sizeof order->nodes[rank], "%s", node);
    return 0;
}

static int read_order(char *output, struct order *order, struct pt_error *error)
{
    for (char *line; (line = strsep(&output, "\n"));)
        if (take_line(line, order, error))
            return -1;
    if (!order->nodes || order->heard < order->tasks)
        return pt_fail(
            error, "not every task's output reached srun; leave out the options that redirect it");
    return 0;
}

/* Leaves the status: srun or the tasks have said why. */
static int pass_on_failure(char *output, int exit_status, struct pt_error *error)
{
    for (char *line; (line = strsep(&output, "\n"));)
        if (!strstr(line, MARK))
            fprintf(stderr, "%s%s", line, output ? "\n" : "");
    *error = (struct pt_error){.status = exit_status == PT_BAD_INPUT ? PT_BAD_INPUT : PT_FAILED};
    return -1;
}

/* `given` is NULL for the first step. The others would only repeat its warnings. */
static int run_step(const struct hostfile_request *request, const struct arrangement *given,
                    struct order *order, struct pt_error *error)
{
    const char **argv = calloc(OWN_WORDS + (size_t)request->srun.operand_count, sizeof *argv);
    if (!argv)
        return pt_out_of_memory(error);
    write_command(request, given, argv);
    struct pt_subprocess srun = {.argv = argv,
                                 .stderr_mode = given ? PT_STDERR_MERGE : PT_STDERR_INHERIT};
    struct pt_subprocess_result step;
    int result = pt_subprocess_run(&srun, &step, error);
    if (!result)
        result = step.exit_status ? pass_on_failure(step.output, step.exit_status, error)
                                  : read_order(step.output, order, error);
    free(step.output);
    free(argv);
    return result;
}

/* srun inherits the list, so that no file is left behind however this ends. */
static int run_step_in_order(const struct hostfile_request *request, const struct order *order,
                             struct order *next, struct pt_error *error)
{
    int fd = memfd_create("hostfile", 0), result = 0;
    if (fd < 0)
        return pt_fail(error, "cannot make a hostfile in memory: %s", strerror(errno));
    for (int rank = 0; !result && rank < order->tasks; rank++)
        if (dprintf(fd, "%s\n", order->nodes[rank]) < 0)
            result = pt_out_of_memory(error);
    struct arrangement given;
    snprintf(given.nodelist, sizeof given.nodelist, "--nodelist=/proc/self/fd/%d", fd);
    snprintf(given.ntasks, sizeof given.ntasks, "--ntasks=%d", order->tasks);
    if (!result)
        result = run_step(request, &given, next, error);
    close(fd);
    return result;
}

static bool same_order(const struct order *a, const struct order *b)
{
    bool same = a->tasks == b->tasks;
    for (int rank = 0; same && rank < a->tasks; rank++)
        same = !strcmp(a->nodes[rank], b->nodes[rank]);
    return same;
}

static int settle(const struct hostfile_request *request, struct order *order,
                  struct pt_error *error)
{
    if (run_step(request, NULL, order, error))
        return -1;
    for (int step = 1; step < MAX_STEPS; step++) {
        struct order next = {0};
        bool failed = run_step_in_order(request, order, &next, error);
        bool settled = !failed && same_order(order, &next);
        free(order->nodes);
        *order = next;
        if (failed || settled)
            return failed ? -1 : 0;
    }
    return pt_fail(error,
                   "the placement still moves tasks after %d steps; have the program split "
                   "MPI_COMM_WORLD with RANK as the key",
                   MAX_STEPS);
}

int pt_command_hostfile(int argc, char **argv, struct pt_error *error)
{
    struct hostfile_request request = {0};
    if (pt_parse_options(&syntax, argc, argv, &request, &request.srun, error))
        return -1;

    /* It may well name the file that our output is about to fill. */
    unsetenv("SLURM_HOSTFILE");
    if (check_request(&request, error) || pt_own_path(request.self, error))
        return -1;
    request.has_plugin = pt_srun_has_plugin();
    struct order order = {0};
    int result = settle(&request, &order, error);
    for (int rank = 0; !result && rank < order.tasks; rank++)
        puts(order.nodes[rank]);
    free(order.nodes);
    return result;
}
