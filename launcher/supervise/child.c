#include "launcher/supervise/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "common/arithmetic.h"
#include "common/signals.h"
#include "common/subprocess.h"
#include "launcher/process.h"

enum { TICK_MS = 50, CHUNK_SIZE = 64 << 10 /* what a pipe holds */ };

void pt_signals_hold(struct pt_held_signals *signals)
{
    static const int heeded[] = {SIGTERM, SIGUSR1, SIGUSR2, SIGINT, SIGQUIT, SIGHUP};
    *signals = (struct pt_held_signals){0};
    sigemptyset(&signals->heeded);
    for (int i = 0; i < PT_COUNT(heeded); i++)
        if (!pt_signal_is_ignored(heeded[i]))
            sigaddset(&signals->heeded, heeded[i]);
    sigset_t blocked = signals->heeded;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, &signals->before);
}

bool pt_signals_take(struct pt_held_signals *signals, double seconds)
{
    struct timespec wait = pt_timespec(seconds);
    siginfo_t info;
    for (int number; (number = sigtimedwait(&signals->heeded, &info, &wait)) > 0;) {
        bool cancels = number == SIGINT || number == SIGQUIT || number == SIGHUP;
        int *first = cancels ? &signals->cancel : &signals->stop;
        *first = *first ? *first : number;
        signals->owes_sigterm |= signals->srun && number == SIGTERM;
        /* The terminal has given the keyboard's to srun too, which takes two for a kill. */
        if (signals->srun && number != SIGTERM && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(signals->srun, number);
        wait = (struct timespec){0};
    }
    return signals->stop || signals->cancel;
}

static _Noreturn void become_srun(const struct pt_srun_child *child, int fd)
{
    struct pt_error error;
    dup2(fd, STDERR_FILENO);
    if (!child->is_users)
        dup2(fd, STDOUT_FILENO);
    child->prepare(child->context);
    sigprocmask(SIG_SETMASK, &child->signals->before, NULL);
    pt_exec((char *const *)child->argv, &error);
    dprintf(STDERR_FILENO, "pentad: %s\n", error.message);
    _exit(error.status);
}

int pt_child_start(struct pt_srun_child *child, struct pt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return pt_fail(error, "cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
    child->pid = pt_fork(SIGTERM);
    if (child->pid == 0)
        become_srun(child, ends[1]);
    int failure = errno;
    close(ends[1]);
    child->fd = ends[0];
    if (child->pid > 0 && child->is_users)
        child->signals->srun = child->pid;
    if (child->pid > 0)
        return 0;
    close(child->fd);
    return pt_fail(error, "cannot start a process: %s; check `ulimit -u`", strerror(failure));
}

static void read_chunk(struct pt_srun_child *child, int wait_ms)
{
    char chunk[CHUNK_SIZE];
    if (poll(&(struct pollfd){.fd = child->fd, .events = POLLIN}, 1, wait_ms) <= 0)
        return;
    ssize_t count = read(child->fd, chunk, sizeof chunk);
    if (count <= 0) {
        close(child->fd);
        child->fd = -1;
        return;
    }
    if (child->is_users)
        fwrite(chunk, 1, (size_t)count, stderr);
    for (const char *at = chunk; at < chunk + count; at++) {
        if (*at == '\n' || *at == '\r') {
            child->line[child->length] = '\0';
            child->length = 0;
            child->take_line(child->context, child->line);
        } else if (child->length < sizeof child->line - 1) {
            child->line[child->length++] = *at;
        }
    }
}

static void reap(struct pt_srun_child *child, int flags)
{
    int wait_status;
    if (waitpid(child->pid, &wait_status, flags) != child->pid)
        return;
    child->ended = true;
    if (child->is_users)
        child->signals->srun = 0;
    child->status = pt_shell_status(wait_status);
    read_chunk(child, 0);
}

void pt_child_follow(struct pt_srun_child *child)
{
    read_chunk(child, TICK_MS);
    reap(child, WNOHANG);
}

void pt_child_finish(struct pt_srun_child *child)
{
    if (!child->ended) {
        kill(child->pid, SIGKILL);
        reap(child, 0);
    }
    if (child->fd >= 0)
        close(child->fd);
    child->fd = -1;
}
