#include "launcher/launch/supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/signals.h"
#include "launcher/process.h"

/* "PID:MASK": the supervisor, and the signals that it ignores, which mpirun would reset. */
#define SUPERVISOR_VARIABLE "PENTAD_SUPERVISOR"

enum { SIGNALLED = 128 }; /* added to a signal's number in an exit status */

/* A line of /proc/PID/status, or 0. */
static unsigned long long read_status(pid_t pid, const char *name, int base)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    unsigned long long value = 0;
    while (fgets(text, sizeof text, file))
        if (!strncmp(text, name, strlen(name)))
            value = strtoull(text + strlen(name), NULL, base);
    fclose(file);
    return value;
}

static pid_t parent_of(pid_t pid)
{
    return (pid_t)read_status(pid, "PPid:", 10);
}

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

static int exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* Returns whether there were any. */
static bool signal_ranks(pid_t mpirun, int number)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == mpirun)
            found |= !kill(-pid, number);
    }
    closedir(processes);
    return found;
}

/* mpirun writes for the ranks, so it is the one that gets their SIGPIPE. */
static bool has_lost_output(pid_t mpirun)
{
    return !pt_signal_is_ignored(SIGPIPE) && pt_output_is_closed() &&
           mask_has(read_status(mpirun, "SigPnd:", 16), SIGPIPE);
}

static void take_interrupt(pid_t mpirun, int *undelivered)
{
    static bool announced;
    if (pt_interrupt_is_repeated()) {
        if (!signal_ranks(mpirun, SIGKILL))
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
            signal_ranks(mpirun, SIGPIPE);
            undelivered = SIGTERM; /* for those that ignore it and expect EPIPE, as Python does */
        }
        if (undelivered && signal_ranks(mpirun, undelivered))
            undelivered = 0;
    }
    return exit_status(status);
}

int pt_supervise(char *const *mpirun, struct pt_error *error)
{
    char text[64];
    snprintf(text, sizeof text, "%d:%llx", getpid(), read_status(getpid(), "SigIgn:", 16));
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
        if (!shepherd->orphaned && parent_of(shepherd->mpirun) != shepherd->supervisor) {
            shepherd->orphaned = true;
            kill(0, SIGTERM);
        }
    }
}

static int tend(struct shepherd *shepherd)
{
    int status = 0, other;
    await_child(shepherd, shepherd->command, &status);
    int result = exit_status(status), number = shepherd->last_signal;
    /* A script dies of these while its program saves. After SIGINT, a shell waits by itself. */
    if (number != SIGINT && number != SIGQUIT && WIFSIGNALED(status) && WTERMSIG(status) == number)
        while (await_child(shepherd, 0, &other))
            result = exit_status(other) == PT_RESUMABLE ? PT_RESUMABLE : result;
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
