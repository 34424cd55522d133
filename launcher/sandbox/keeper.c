#include "launcher/sandbox/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/signals.h"
#include "launcher/process.h"

#define FRONT_DIED SIGUSR2

enum { GRACE_SECONDS = 3, CANNOT_EXEC = 126 };

void pt_keeper_hold_signals(struct pt_keeper *keeper)
{
    *keeper = (struct pt_keeper){.front_group = getpgrp()};
    sigemptyset(&keeper->awaited);
    sigaddset(&keeper->awaited, SIGCHLD);
    sigaddset(&keeper->awaited, SIGINT);
    sigaddset(&keeper->awaited, SIGQUIT);
    sigaddset(&keeper->awaited, SIGTERM);
    sigaddset(&keeper->awaited, FRONT_DIED);
    if (!pt_signal_is_ignored(SIGHUP)) /* as under nohup */
        sigaddset(&keeper->awaited, SIGHUP);

    /* Nor may a message to a closed pipe, or to the terminal, come before the cleaning up. */
    sigset_t held = keeper->awaited;
    sigaddset(&held, SIGPIPE);
    sigaddset(&held, SIGTTOU);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &held, &keeper->original_mask);
}

int pt_keeper_fork(struct pt_keeper *keeper, struct pt_error *error)
{
    pid_t front = getpid();
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) || (keeper->pid = fork()) < 0)
        return pt_fail(error, "cannot start the sandbox's keeper: %s", strerror(errno));
    if (keeper->pid > 0)
        return 0;

    setpgid(0, 0);
    prctl(PR_SET_NAME, "sandbox-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, FRONT_DIED);
    if (getppid() != front)
        keeper->stop_signal = FRONT_DIED;
    return 0;
}

int pt_keeper_wait(const struct pt_keeper *keeper)
{
    int status = 0;
    while (waitpid(keeper->pid, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(&keeper->awaited, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(keeper->pid, number);
    }
    return pt_shell_status(status);
}

bool pt_keeper_pause(struct pt_keeper *keeper, double seconds)
{
    struct timespec limit = pt_timespec(seconds);
    int number = sigtimedwait(&keeper->awaited, NULL, &limit);
    if (number > 0 && number != SIGCHLD)
        keeper->stop_signal = number;
    return !keeper->stop_signal;
}

/* In a child of the keeper. */
static _Noreturn void become(const struct pt_keeper *keeper, const struct pt_daemon_start *start)
{
    struct pt_error error;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &keeper->original_mask, NULL);
    if (!start->prepare || !start->prepare(start->context, &error))
        pt_exec(start->argv, &error);
    fprintf(stderr, "pentad: %s\n", error.message);
    _exit(CANNOT_EXEC);
}

int pt_keeper_start_daemon(const struct pt_keeper *keeper, const struct pt_daemon_start *start,
                           pid_t *pid, struct pt_error *error)
{
    *pid = fork();
    if (*pid < 0)
        return pt_fail(error, "cannot start %s: %s", start->argv[0], strerror(errno));
    if (*pid > 0)
        return 0;

    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int output = open(start->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (input < 0 || output < 0 || setsid() < 0 || dup2(input, STDIN_FILENO) < 0 ||
        dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)
        _exit(CANNOT_EXEC);
    become(keeper, start);
}

/* Reaps orphans as well. */
static bool has_exited(pid_t pid, int *status)
{
    pid_t ended;
    while ((ended = waitpid(-1, status, WNOHANG)) > 0)
        if (ended == pid)
            return true;
    return false;
}

int pt_keeper_run(struct pt_keeper *keeper, char *const *command, struct pt_error *error)
{
    pid_t pid = fork();
    if (pid < 0)
        return pt_fail(error, "cannot start %s: %s", command[0], strerror(errno));
    if (pid == 0) {
        setpgid(0, keeper->front_group);
        become(keeper, &(struct pt_daemon_start){.argv = command});
    }

    int status;
    while (pt_keeper_pause(keeper, 60))
        if (has_exited(pid, &status))
            return pt_shell_status(status);

    /* After Ctrl-C this is the command's second SIGINT, which is what makes srun give up. */
    int number = keeper->stop_signal;
    kill(pid, number == FRONT_DIED ? SIGKILL : number);
    for (double deadline = pt_now() + GRACE_SECONDS; pt_now() < deadline;) {
        if (has_exited(pid, &status))
            return pt_shell_status(status);
        pt_keeper_pause(keeper, 0.1);
    }
    return PT_SIGNALLED + number;
}

void pt_end_descendants(const struct pt_cgroups *cgroups)
{
    /*
     * Only our own children, whose ids cannot be reused until we have waited for them. Each round's
     * orphans are the next round's children.
     */
    for (int killed; (killed = pt_signal_children(getpid(), SIGKILL, false)) > 0;) {
        pt_cgroups_thaw(cgroups);
        while (killed-- > 0)
            wait(NULL);
    }
}
