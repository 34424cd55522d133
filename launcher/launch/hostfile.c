/*
 * MPI's ranks are Slurm's task numbers, which are fixed before the plugin runs. So a step that does
 * nothing finds the placement, and the real one is then laid out in that order. The search starts
 * from Slurm's order and may improve on its own result, so steps are run until one moves no task.
 */
#include "launcher/launch/hostfile.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/installation.h"
#include "common/text.h"
#include "launcher/options.h"
#include "launcher/process.h"
#include "topology/layout/spec.h"
#include "topology/placement/host.h"

static const char usage[] =
    "Usage: pentad hostfile --layout SPEC [OPTION]... [-- SRUN-OPTION...]\n"
    "Inside a job: prints each task's node, in the order of the ranks. With that file as\n"
    "SLURM_HOSTFILE, `srun -m arbitrary -n LINES` makes Slurm's and MPI's ranks equal RANK.\n"
    "Give it the layout and the options that this srun will have.\n\n"
    "  --layout SPEC  as for --parallel-layout\n"
    "  --model PATH   as for --parallel-layout-model\n";

/* A site's TaskProlog may print too. With per-node, a task has no RANK. */
#define MARK "pentad-hostfile "
static const char script[] =
    "echo " MARK "${RANK-$GROUP_RANK} $SLURM_STEP_NUM_TASKS $SLURMD_NODENAME";

enum { MAX_STEPS = 8, OWN_WORDS = 24 };

struct request {
    const char *layout, *model;
    char **srun_options;
    int srun_option_count;
    bool help, has_plugin;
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

static int read_options(int argc, char **argv, struct request *request, struct pt_error *error)
{
    static const struct option options[] = {
        {"layout", required_argument, NULL, 'l'},
        {"model", required_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int code;
    while ((code = pt_next_option(argc, argv, "h", options, error)) > 0) {
        if (code == 'l')
            request->layout = optarg;
        if (code == 'm')
            request->model = optarg;
        request->help |= code == 'h';
    }
    request->srun_options = argv + optind;
    request->srun_option_count = argc - optind;
    return code;
}

static int check_request(const struct request *request, struct pt_error *error)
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
    if (request->srun_option_count && request->srun_options[0][0] != '-')
        return pt_refuse(error,
                         "hostfile takes srun's options, and no command such as '%s'; leave it out",
                         request->srun_options[0]);
    if (!getenv("SLURM_JOB_ID"))
        return pt_refuse(error,
                         "hostfile needs a job's nodes; run it in a batch script, or under salloc");
    return pt_check_command("srun", error);
}

/* Runs a command to its end. Returns its stdout, and its stderr if `quiet`, to close; or NULL. */
static FILE *output_of(const char *const *argv, bool quiet, int *wait_status,
                       struct pt_error *error)
{
    pid_t pid;
    posix_spawn_file_actions_t files;
    int fd = memfd_create("output", MFD_CLOEXEC);
    FILE *output = fd < 0 ? NULL : fdopen(fd, "r");
    int failure = output ? posix_spawn_file_actions_init(&files) : errno;
    if (!failure) {
        failure = posix_spawn_file_actions_adddup2(&files, fd, STDOUT_FILENO);
        if (!failure && quiet)
            failure = posix_spawn_file_actions_adddup2(&files, fd, STDERR_FILENO);
        if (!failure)
            failure = posix_spawnp(&pid, argv[0], &files, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&files);
    }
    if (!failure && waitpid(pid, wait_status, 0) == pid && !fseek(output, 0, SEEK_SET))
        return output;
    pt_error_set(error, PT_FAILED, "cannot run %s: %s", argv[0],
                 strerror(failure ? failure : errno));
    if (output)
        fclose(output);
    return NULL;
}

static int find_plugin(struct request *request, struct pt_error *error)
{
    int status;
    FILE *help = output_of((const char *[]){"srun", "--help", NULL}, false, &status, error);
    if (!help)
        return -1;
    for (char line[256]; fgets(line, sizeof line, help);)
        request->has_plugin |= strstr(line, "--parallel-layout") != NULL;
    fclose(help);
    return 0;
}

/* `argv` has room for OWN_WORDS and the user's, and is all NULL. */
static void write_command(const struct request *request, const struct arrangement *given,
                          const char **argv)
{
    bool plugin = request->has_plugin;
    if (!plugin) {
        *argv++ = request->self;
        *argv++ = "meet";
        *argv++ = "--";
    }
    *argv++ = "srun";
    for (int i = 0; i < request->srun_option_count; i++)
        *argv++ = request->srun_options[i];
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
    const char *node = strsep(&rest, "\r\n");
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

static int read_order(FILE *output, struct order *order, struct pt_error *error)
{
    for (char line[512]; fgets(line, sizeof line, output);)
        if (take_line(line, order, error))
            return -1;
    if (!order->nodes || order->heard < order->tasks)
        return pt_fail(
            error, "not every task's output reached srun; leave out the options that redirect it");
    return 0;
}

/* Leaves the status: srun or the tasks have said why. */
static int pass_on_failure(FILE *output, int wait_status, struct pt_error *error)
{
    for (char line[512]; fgets(line, sizeof line, output);)
        if (!strstr(line, MARK))
            fputs(line, stderr);
    bool refused = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == PT_BAD_INPUT;
    *error = (struct pt_error){.status = refused ? PT_BAD_INPUT : PT_FAILED};
    return -1;
}

/* `given` is NULL for the first step. The others would only repeat its warnings. */
static int run_step(const struct request *request, const struct arrangement *given,
                    struct order *order, struct pt_error *error)
{
    const char **argv = calloc(OWN_WORDS + (size_t)request->srun_option_count, sizeof *argv);
    if (!argv)
        return pt_out_of_memory(error);
    write_command(request, given, argv);
    int status;
    FILE *output = output_of(argv, given, &status, error);
    free(argv);
    if (!output)
        return -1;
    int result = status ? pass_on_failure(output, status, error) : read_order(output, order, error);
    fclose(output);
    return result;
}

/* srun inherits the list, so that no file is left behind however this ends. */
static int run_step_in_order(const struct request *request, const struct order *order,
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

static int settle(const struct request *request, struct order *order, struct pt_error *error)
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
    struct request request = {0};
    if (read_options(argc, argv, &request, error))
        return -1;
    if (request.help)
        return fputs(usage, stdout) < 0;

    /* It may well name the file that our output is about to fill. */
    unsetenv("SLURM_HOSTFILE");
    if (check_request(&request, error) || pt_own_path(request.self, error) ||
        find_plugin(&request, error))
        return -1;
    struct order order = {0};
    int result = settle(&request, &order, error);
    for (int rank = 0; !result && rank < order.tasks; rank++)
        puts(order.nodes[rank]);
    free(order.nodes);
    return result;
}
