/* `pentad run`: places this task and becomes its command. The plugin's way in, too. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/error.h"
#include "common/handoff.h"
#include "common/installation.h"
#include "common/options.h"
#include "common/signals.h"
#include "launcher/commands.h"
#include "launcher/launch/launch.h"
#include "launcher/process.h"

/* Starting ranks on this machine, through Open MPI's mpirun. */

/*
 * Gives the ranks of `pentad run -n` time to save. mpirun answers most signals, and the first rank
 * to exit with an error, by killing all ranks within seconds. So it stands between two of ours:
 *
 *     supervisor     passes signals to the ranks, past mpirun
 *       mpirun       has those signals blocked
 *         shepherd   one for each rank: hides the rank's exit while others are still saving
 *           command  in its shepherd's process group
 */

/* "PID:MASK": the supervisor, and the signals that it ignores, which mpirun would reset. */
#define SUPERVISOR_VARIABLE "PENTAD_SUPERVISOR"

static bool mask_has(unsigned long long mask, int number)
{
    return mask >> (number - 1) & 1;
}

/* Both return with the stop signals and SIGCHLD blocked. */
static pid_t fork_watched(sigset_t *before, struct pt_error *error)
{
    sigset_t blocked;
    pt_stop_signals(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, before);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no exit status would come */
    pid_t child = fork();
    return child >= 0
               ? child
               : pt_fail(error, "cannot start a process: %s; check `ulimit -u`", strerror(errno));
}

/* Returns a stop signal that is not ignored, or 0 after a child's exit or a short while. */
static int await_signal(void)
{
    sigset_t awaited;
    pt_stop_signals(&awaited);
    sigaddset(&awaited, SIGCHLD);
    struct timespec tick = pt_timespec(0.2);
    int number = sigtimedwait(&awaited, NULL, &tick);
    if (number == SIGCHLD) /* it goes before the higher numbers, of which one may be its cause */
        number = sigtimedwait(&awaited, NULL, &(struct timespec){0});
    return number < 0 || number == SIGCHLD || pt_signal_is_ignored(number) ? 0 : number;
}

/* mpirun writes for the ranks, so it is the one that gets their SIGPIPE. */
static bool has_lost_output(pid_t mpirun)
{
    return !pt_signal_is_ignored(SIGPIPE) && pt_output_is_closed() &&
           mask_has(pt_process_status(mpirun, "SigPnd:", 16), SIGPIPE);
}

static void take_interrupt(pid_t mpirun, int *undelivered)
{
    static bool announced;
    if (pt_interrupt_is_repeated()) {
        if (!pt_signal_children(mpirun, SIGKILL, true))
            kill(mpirun, SIGKILL);
    } else if (!announced) {
        announced = true;
        *undelivered = SIGINT;
        fputs("pentad: waiting for the ranks to stop; Ctrl-C again kills them\n", stderr);
    }
}

static int supervise(pid_t mpirun)
{
    int status, undelivered = 0; /* a signal waits for the first rank to start */
    bool output_lost = false;
    while (waitpid(mpirun, &status, WNOHANG) != mpirun) {
        int number = await_signal();
        if (number == SIGINT)
            take_interrupt(mpirun, &undelivered);
        else if (number && !(number == SIGPIPE && pt_output_is_closed()))
            undelivered = number;
        if (!output_lost && has_lost_output(mpirun)) {
            output_lost = true;
            pt_signal_children(mpirun, SIGPIPE, true);
            undelivered = SIGTERM; /* for those that ignore it and expect EPIPE, as Python does */
        }
        if (undelivered && pt_signal_children(mpirun, undelivered, true))
            undelivered = 0;
    }
    return pt_shell_status(status);
}

/* Runs mpirun. Returns its exit status, or -1. */
static int run_supervised(char *const *mpirun, struct pt_error *error)
{
    char text[64];
    snprintf(text, sizeof text, "%d:%llx", getpid(), pt_process_status(getpid(), "SigIgn:", 16));
    if (setenv(SUPERVISOR_VARIABLE, text, 1))
        return pt_out_of_memory(error);
    pid_t child = fork_watched(NULL, error);
    if (child < 0)
        return -1;
    return child ? supervise(child) : pt_exec(mpirun, error);
}

struct shepherd {
    pid_t supervisor, mpirun, command;
    int running;     /* each shepherd has a shared lock on this for as long as its command runs */
    int last_signal; /* that the rank was sent, or 0 */
    bool orphaned;
};

/* Reaps a child, as waitpid(`which`) does, or returns false if there is none. */
static bool await_child(struct shepherd *shepherd, pid_t which, int *status)
{
    for (;;) {
        int number = await_signal();
        if (number) {
            shepherd->last_signal = number;
            continue;
        }
        /* Only now, so that a signal which has ended the child is known. */
        pid_t ended = waitpid(which, status, WNOHANG);
        if (ended)
            return ended > 0;
        if (!shepherd->orphaned && pt_parent_of(shepherd->mpirun) != shepherd->supervisor) {
            shepherd->orphaned = true;
            kill(0, SIGTERM);
        }
    }
}

static int tend(struct shepherd *shepherd)
{
    int status = 0, other;
    await_child(shepherd, shepherd->command, &status);
    int result = pt_shell_status(status), number = shepherd->last_signal;
    /* A script dies of these while its program saves. After SIGINT, a shell waits by itself. */
    if (number != SIGINT && number != SIGQUIT && WIFSIGNALED(status) && WTERMSIG(status) == number)
        while (await_child(shepherd, 0, &other))
            result = pt_shell_status(other) == PT_RESUMABLE ? PT_RESUMABLE : result;
    if (number && result == PT_RESUMABLE) {
        flock(shepherd->running, LOCK_UN);
        flock(shepherd->running, LOCK_EX);
    }
    return result;
}

/* In a rank of that mpirun, forks, and returns only in the child. Elsewhere it does nothing. */
static int shepherd_rank(struct pt_error *error)
{
    char *text = getenv(SUPERVISOR_VARIABLE), path[64];
    if (!text)
        return 0;
    struct shepherd shepherd = {.supervisor = (pid_t)strtol(text, &text, 10), .mpirun = getppid()};
    unsigned long long ignored = strtoull(text + (*text == ':'), NULL, 16);
    unsetenv(SUPERVISOR_VARIABLE);
    for (int number = 1; number <= SIGSYS; number++)
        if (mask_has(ignored, number))
            signal(number, SIG_IGN);

    /* The ranks can all name it, no other user can open it, and it leaves nothing to clean up. */
    snprintf(path, sizeof path, "/proc/%d/fd", shepherd.mpirun);
    shepherd.running = open(path, O_RDONLY | O_CLOEXEC);
    flock(shepherd.running, LOCK_SH);
    setpgid(0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t before;
    shepherd.command = fork_watched(&before, error);
    if (shepherd.command > 0)
        _exit(tend(&shepherd));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return shepherd.command;
}

/* As variables rather than options, so that the user's own win. */
static const struct pt_env_variable defaults[] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_orte_execute_quiet", "1"}, /* a rank that fails says why itself */
    /* A busy mpirun can see a rank's exit before its MPI_Finalize, and fail a job that is done. */
    {"OMPI_MCA_orte_allowed_exit_without_sync", "1"},
    /* This machine alone, even inside a Slurm job, and with no need for ssh. */
    {"OMPI_MCA_ras", "^slurm"},
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    /* Shared memory, in the form that containers permit. Probing for a fabric takes seconds. */
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
};

/* Sets up the environment in which mpirun is to start so many ranks. */
static int prepare_mpirun(int ranks, struct pt_error *error)
{
    char mpirun[PATH_MAX];
    if (!pt_find_program("mpirun", NULL, mpirun))
        return pt_fail(error, "-n needs Open MPI's mpirun, which is not on PATH; install "
                              "openmpi-bin, or start the ranks with srun");
    pt_fill_standard_streams();
    pt_unset_prefixed("PMIX_NAMESPACE=");
    pt_unset_prefixed("PMIX_SERVER_");
    if (pt_set_defaults(defaults, PT_COUNT(defaults), error) || pt_share_machine(ranks, error))
        return -1;
    /*
     * Not through mpirun's PMIx 4.2: it acknowledges PMIx_Finalize before it notes it. If it is
     * descheduled in between, it counts that rank as dead, and MPI_Init hangs.
     */
    return pt_rendezvous_open_local(error);
}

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

    char self[PATH_MAX], timeout[16], ranks[16];
    if (pt_own_path(self, error) || prepare_mpirun(run->ranks, error))
        return -1;
    snprintf(timeout, sizeof timeout, "%d", request->timeout);
    snprintf(ranks, sizeof ranks, "%d", run->ranks);
    const char *const passed[][2] = {
        {"--layout", run->layout},     {"--model", request->model},
        {"--report", request->report}, {"--node", request->node},
        {"--fabric", request->fabric}, {"--interface", request->interface},
        {"--timeout", timeout},        {"--ports", run->ports},
    };
    /* Started by its bare name: given a path, mpirun puts its own directory first on PATH. */
    const char *const head[] = {"mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks, self,
                                "run"};
    size_t words = 0;
    while (request->command[words])
        words++;
    const char **argv = calloc(PT_COUNT(head) + 2 * PT_COUNT(passed) + words + 2, sizeof *argv);
    if (!argv)
        return pt_out_of_memory(error);
    const char **end = mempcpy(argv, head, sizeof head);
    for (int i = 0; i < PT_COUNT(passed); i++)
        if (passed[i][1])
            end = mempcpy(end, passed[i], sizeof passed[i]);
    *end++ = "--";
    memcpy(end, request->command, words * sizeof *end);
    int status = run_supervised((char *const *)argv, error);
    free(argv);
    return status;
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
    if (shepherd_rank(error))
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
