/*
 * Gives the ranks of `pentad run -n` time to save. mpirun answers most signals, and the first rank
 * to exit with an error, by killing all ranks within seconds. So it stands between two of ours:
 *
 *     supervisor     passes signals to the ranks, past mpirun
 *       mpirun       has those signals blocked
 *         shepherd   one for each rank: hides the rank's exit while others are still saving
 *           command  in its shepherd's process group
 */
#include "launcher/launch/mpirun.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/signals.h"
#include "launcher/launch/meet.h"
#include "launcher/process.h"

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

int pt_shepherd_rank(struct pt_error *error)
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
static const struct pt_setting defaults[] = {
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

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

int pt_mpirun(int ranks, const char *const *prefix, char *const *command, struct pt_error *error)
{
    char mpirun[PATH_MAX], count[16];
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
    if (pt_meet_locally(error))
        return -1;

    /* Started by its bare name: given a path, mpirun puts its own directory first on PATH. */
    snprintf(count, sizeof count, "%d", ranks);
    const char *const head[] = {"mpirun", "--oversubscribe", "--bind-to", "none", "-n", count,
                                NULL};
    const char *const *parts[] = {head, prefix, (const char *const *)command};
    size_t total = 0;
    for (int i = 0; i < PT_COUNT(parts); i++)
        total += count_words(parts[i]);
    char **argv = calloc(total + 1, sizeof *argv), **end = argv;
    if (!argv)
        return pt_out_of_memory(error);
    for (int i = 0; i < PT_COUNT(parts); i++)
        end = mempcpy(end, parts[i], count_words(parts[i]) * sizeof *argv);
    int status = run_supervised(argv, error);
    free(argv);
    return status;
}
