/* `pentad run`: places this task and becomes its command. The plugin's way in, too. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/installation.h"
#include "common/options.h"
#include "launcher/commands.h"
#include "launcher/launch/launch.h"
#include "launcher/launch/mpirun.h"
#include "launcher/process.h"

enum { MAX_LOCAL_RANKS = 4096, SECONDS_TO_FAIL = 3 };

static volatile sig_atomic_t terminated;

struct run_command {
    struct pt_request request;
    const char *layout, *ports;
    int ranks;    /* 0 without -n */
    int reply_fd; /* the plugin's, which starts the command itself; else -1 */
};

#define AT(member) PT_OPTION_AT(struct run_command, member)

static const struct pt_option options[] = {
    {"--layout", "SPEC", "see below", AT(layout)},
    {"--ranks", "N", "start N ranks on this machine, through Open MPI's mpirun", AT(ranks),
     .low = 1, .high = MAX_LOCAL_RANKS, .letter = 'n'},
    {"--model", "PATH", "a config.json or its directory: checks the layout, and `auto` needs it",
     AT(request.model)},
    {"--report", "FILE",
     "write the placement: JSON to a .json file, a page to an .html file, text to any other, or "
     "to stderr for '-'",
     AT(request.report)},
    {"--node", "WHAT", "take this node to be a preset or a capture file; %n is its name",
     AT(request.node)},
    {"--fabric", "FILE", "take the switches from a fabric file, not from Slurm",
     AT(request.fabric)},
    {"--interface", "NAME", "take MASTER_ADDR from this network interface", AT(request.interface)},
    {"--ports", "A-B", "take MASTER_PORT, and any other port that nodes must reach, from these",
     AT(ports)},
    {"--timeout", "SECONDS", "wait this long for all tasks, unless the layout says otherwise",
     AT(request.timeout), .low = 1, .high = INT_MAX},
    {"--reply-fd", "FD", NULL, AT(reply_fd), .low = 1, .high = INT_MAX},
};

static int read_options(int argc, char **argv, struct run_command *run, struct pt_error *error)
{
    const struct pt_syntax syntax = {
        "Usage: pentad run --layout SPEC [OPTION]... -- CMD [ARG]...\n"
        "Under srun or mpirun: places this task, and becomes CMD. With -n: starts the ranks too.\n",
        pt_spec_help(), options, PT_COUNT(options), .takes_operands = true};
    struct pt_parsed parsed;
    if (pt_parse_options(&syntax, argc, argv, run, &parsed, error))
        return -1;

    run->request.command = parsed.operands;
    run->request.from_plugin = run->reply_fd >= 0;
    if (!run->layout)
        return pt_refuse(error, "run needs a layout; add, say, --layout tp=2");
    if (pt_spec_parse(run->layout, &run->request.spec, error))
        return -1;
    if (run->request.spec.automatic && !run->request.model)
        return pt_refuse(error, "auto needs a model to plan for; add %s",
                         run->reply_fd < 0 ? "--model config.json"
                                           : "--parallel-layout-model=PATH");
    if (run->reply_fd < 0)
        pt_take_site_defaults(&run->request, &run->ports);
    if (run->ports && pt_ports_parse(run->ports, &run->request.ports, error))
        return -1;
    if (run->reply_fd >= 0)
        return 0;
    if (!run->request.command[0])
        return pt_refuse(error, "run needs a command; add it after --");
    return pt_check_command(run->request.command[0], error);
}

/* Each rank is `pentad run` again, with all of our options but -n. */
static int start_ranks(const struct run_command *run, struct pt_error *error)
{
    const struct pt_request *request = &run->request;
    struct pt_spec fitted = request->spec;
    if (!fitted.off && !fitted.per_node && pt_spec_resolve(&fitted, run->ranks, error))
        return -1;

    char self[PATH_MAX], timeout[16];
    if (pt_own_path(self, error))
        return -1;
    snprintf(timeout, sizeof timeout, "%d", request->timeout);
    const char *const passed[][2] = {
        {"--layout", run->layout},     {"--model", request->model},
        {"--report", request->report}, {"--node", request->node},
        {"--fabric", request->fabric}, {"--interface", request->interface},
        {"--timeout", timeout},        {"--ports", run->ports},
    };
    const char *prefix[2 * PT_COUNT(passed) + 4] = {self, "run"};
    int count = 2;
    for (int i = 0; i < PT_COUNT(passed); i++) {
        if (passed[i][1]) {
            prefix[count++] = passed[i][0];
            prefix[count++] = passed[i][1];
        }
    }
    prefix[count] = "--";
    return pt_mpirun(run->ranks, prefix, run->request.command, error);
}

static void die_of_termination(int number)
{
    (void)number;
    signal(SIGTERM, SIG_DFL);
    raise(SIGTERM);
}

static void put_off_termination(int number)
{
    (void)number;
    if (!terminated)
        alarm(SECONDS_TO_FAIL);
    terminated = true;
}

/*
 * When a launch fails, the first task to exit gets the others a SIGTERM from srun. They are about
 * to fail too, and the step's status should be theirs.
 */
static int launch_for_plugin(const struct run_command *run, const struct pt_error *failure,
                             struct pt_blob *environment, struct pt_error *error)
{
    signal(SIGALRM, die_of_termination);
    signal(SIGTERM, put_off_termination);
    if (pt_launch(&run->request, failure, stderr, environment, error))
        return -1;
    signal(SIGTERM, SIG_DFL);
    if (terminated)
        raise(SIGTERM);
    return 0;
}

static int answer_plugin(const struct run_command *run, const struct pt_error *failure,
                         struct pt_error *error)
{
    FILE *reply = fdopen(run->reply_fd, "w");
    if (!reply || fcntl(run->reply_fd, F_SETFD, FD_CLOEXEC))
        return pt_refuse(error, "--reply-fd %d is not open; that option is for the Slurm plugin",
                         run->reply_fd);
    struct pt_blob environment;
    int result = launch_for_plugin(run, failure, &environment, error);
    if (result)
        fputc(PT_HANDOFF_REPORTED, reply);
    else
        fwrite(environment.data, 1, environment.size, reply);
    free(environment.data);
    fclose(reply);
    return result;
}

int pt_command_run(int argc, char **argv, struct pt_error *error)
{
    struct run_command run = {.request.timeout = PT_DEFAULT_TIMEOUT, .reply_fd = -1};
    struct pt_error mistake;
    if (pt_shepherd_rank(error))
        return -1;
    /* Every task has the same mistake. It goes through the exchange, so that just one tells. */
    const struct pt_error *failure = read_options(argc, argv, &run, &mistake) ? &mistake : NULL;
    if (failure && (run.ranks || mistake.status == PT_OK /* it was --help */)) {
        *error = mistake;
        return -1;
    }
    if (run.ranks)
        return start_ranks(&run, error);
    if (run.reply_fd >= 0)
        return answer_plugin(&run, failure, error);
    if ((failure || !run.request.spec.off) && pt_launch_in_place(&run.request, failure, error))
        return -1;
    return pt_exec(run.request.command, error);
}
