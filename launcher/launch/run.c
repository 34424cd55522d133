#include "launcher/launch/run.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/installation.h"
#include "common/text.h"
#include "launcher/launch/launch.h"
#include "launcher/launch/mpirun.h"
#include "launcher/launch/supervisor.h"
#include "launcher/options.h"
#include "launcher/process.h"

enum { MAX_LOCAL_RANKS = 4096, SECONDS_TO_FAIL = 3 };

static volatile sig_atomic_t terminated;

static const char usage[] =
    "Usage: pentad run --layout SPEC [OPTION]... -- CMD [ARG]...\n"
    "Under srun or mpirun: places this task, and becomes CMD. With -n: starts the ranks too.\n\n"
    "  --layout SPEC     see below\n"
    "  -n, --ranks N     start N ranks on this machine, through Open MPI's mpirun\n"
    "  --model PATH      a config.json or its directory: checks the layout, and `auto` needs it\n"
    "  --report FILE     write the placement: JSON to a .json file, a page to an .html file,\n"
    "                    text to any other, or to stderr for '-'\n"
    "  --node WHAT       take this node to be a preset or a capture file; %n is its name\n"
    "  --fabric FILE     take the switches from a fabric file, not from Slurm\n"
    "  --interface NAME  take MASTER_ADDR from this network interface\n"
    "  --ports A-B       take MASTER_PORT, and any other port that nodes must reach, from these\n"
    "  --timeout SECONDS wait this long for all tasks, unless the layout says otherwise\n\n";

struct run {
    struct pt_request request;
    const char *layout, *ports;
    int ranks;    /* 0 without -n */
    int reply_fd; /* the plugin's, which starts the command itself; else -1 */
    bool help;
    char **command;
};

static int read_count(const char *option, int limit, int *count, struct pt_error *error)
{
    int64_t value;
    if (!pt_parse_integer(optarg, 1, limit, &value))
        return pt_refuse(error, "%s %s is not a whole number from 1 to %d", option, optarg, limit);
    *count = (int)value;
    return 0;
}

static int take_option(int code, struct run *run, struct pt_error *error)
{
    struct pt_request *request = &run->request;
    const char **const texts[] = {
        ['l'] = &run->layout,   ['m'] = &request->model,  ['r'] = &request->report,
        ['w'] = &request->node, ['f'] = &request->fabric, ['i'] = &request->interface,
        ['p'] = &run->ports,
    };
    switch (code) {
    case 'h':
        run->help = true;
        return 0;
    case 'n':
        return read_count("-n", MAX_LOCAL_RANKS, &run->ranks, error);
    case 't':
        return read_count("--timeout", INT_MAX, &request->timeout, error);
    case 'd':
        return read_count("--reply-fd", INT_MAX, &run->reply_fd, error);
    default:
        *texts[code] = optarg;
        return 0;
    }
}

void pt_take_site_defaults(struct pt_request *request, const char **ports)
{
    if (!getenv("SLURMD_NODENAME"))
        return;
    if (!request->node)
        request->node = getenv("PENTAD_SITE_NODE");
    if (!request->interface)
        request->interface = getenv("PENTAD_SITE_INTERFACE");
    if (!*ports)
        *ports = getenv("PENTAD_SITE_PORTS");
}

static int read_options(int argc, char **argv, struct run *run, struct pt_error *error)
{
    static const struct option options[] = {
        {"layout", required_argument, NULL, 'l'},
        {"ranks", required_argument, NULL, 'n'},
        {"model", required_argument, NULL, 'm'},
        {"report", required_argument, NULL, 'r'},
        {"node", required_argument, NULL, 'w'},
        {"fabric", required_argument, NULL, 'f'},
        {"interface", required_argument, NULL, 'i'},
        {"ports", required_argument, NULL, 'p'},
        {"timeout", required_argument, NULL, 't'},
        {"reply-fd", required_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int code;
    while ((code = pt_next_option(argc, argv, "hn:", options, error)) > 0)
        if (take_option(code, run, error))
            return -1;
    if (code < 0 || run->help)
        return code;

    run->request.command = run->command = argv + optind;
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
    if (!run->command[0])
        return pt_refuse(error, "run needs a command; add it after --");
    return pt_check_command(run->command[0], error);
}

/* Each rank is `pentad run` again, with all of our options but -n. */
static int start_ranks(const struct run *run, struct pt_error *error)
{
    const struct pt_request *request = &run->request;
    struct pt_spec fitted = request->spec;
    if (!fitted.off && !fitted.per_node && pt_spec_resolve(&fitted, run->ranks, error))
        return -1;

    char self[PATH_MAX], timeout[16];
    if (pt_own_path(self, error))
        return -1;
    snprintf(timeout, sizeof timeout, "%d", request->timeout);
    const char *const options[][2] = {
        {"--layout", run->layout},     {"--model", request->model},
        {"--report", request->report}, {"--node", request->node},
        {"--fabric", request->fabric}, {"--interface", request->interface},
        {"--timeout", timeout},        {"--ports", run->ports},
    };
    const char *prefix[2 * PT_COUNT(options) + 4] = {self, "run"};
    int count = 2;
    for (int i = 0; i < PT_COUNT(options); i++) {
        if (options[i][1]) {
            prefix[count++] = options[i][0];
            prefix[count++] = options[i][1];
        }
    }
    prefix[count] = "--";
    return pt_mpirun(run->ranks, prefix, run->command, error);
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
static int launch_for_plugin(const struct run *run, const struct pt_error *failure,
                             struct pt_environment *environment, struct pt_error *error)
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

static int answer_plugin(const struct run *run, const struct pt_error *failure,
                         struct pt_error *error)
{
    FILE *reply = fdopen(run->reply_fd, "w");
    if (!reply || fcntl(run->reply_fd, F_SETFD, FD_CLOEXEC))
        return pt_refuse(error, "--reply-fd %d is not open; that option is for the Slurm plugin",
                         run->reply_fd);
    struct pt_environment environment;
    int result = launch_for_plugin(run, failure, &environment, error);
    if (result)
        fputc(PT_HANDOFF_REPORTED, reply);
    else
        pt_environment_reply(&environment, reply);
    pt_environment_free(&environment);
    fclose(reply);
    return result;
}

static int become_command(const struct run *run, const struct pt_error *failure,
                          struct pt_error *error)
{
    struct pt_environment environment;
    int result = pt_launch(&run->request, failure, stderr, &environment, error);
    if (!result)
        result = pt_environment_apply(&environment, error);
    pt_environment_free(&environment);
    return result ? -1 : pt_exec(run->command, error);
}

int pt_command_run(int argc, char **argv, struct pt_error *error)
{
    struct run run = {.request.timeout = PT_DEFAULT_TIMEOUT, .reply_fd = -1};
    struct pt_error mistake;
    if (pt_shepherd_rank(error))
        return -1;
    /* Every task has the same mistake. It goes through the exchange, so that just one tells. */
    const struct pt_error *failure = read_options(argc, argv, &run, &mistake) ? &mistake : NULL;
    if (run.help) {
        printf("%s%s", usage, pt_spec_help());
        return 0;
    }
    if (run.ranks && failure) {
        *error = mistake;
        return -1;
    }
    if (run.ranks)
        return start_ranks(&run, error);
    if (run.reply_fd >= 0)
        return answer_plugin(&run, failure, error);
    if (!failure && run.request.spec.off)
        return pt_exec(run.command, error);
    return become_command(&run, failure, error);
}
