#include "plugin/forward.h"

#include <errno.h>
#include <semaphore.h>
#include <slurm/slurm.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/system.h"
#include "common/signals.h"
#include "common/text.h"
#include "plugin/slurm_options.h"

enum { REMINDER_SECONDS = 10, CLOSING = -1 };

static const int taken[] = {SIGTERM, SIGHUP, SIGINT};

/* Signal handlers carry no context. */
static struct {
    uint32_t job, step;
    bool ignores_hangup; /* as under nohup, which srun itself overrides */
    bool wrapped;        /* the worker is not the command itself */
    bool started;
    pthread_t thread;
    sem_t changed;
    atomic_int wanted; /* the first signal, or CLOSING */
} forward;

/* Of a heterogeneous step, the first component: one rank is enough. */
static void signal_step(int number)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;
    id.job_id = forward.job;
    id.step_id = forward.step;
    slurm_signal_job_step(&id, (uint32_t)number);
#else
    slurm_signal_job_step(forward.job, forward.step, (uint32_t)number);
#endif
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (number == SIGHUP && forward.ignores_hangup)
        return;
    int saved_errno = errno;
    /* The plugin's own SIGTERM is meant to end the step. */
    if (info->si_pid == getpid() || (number == SIGINT && pt_interrupt_is_repeated()))
        kill(getpid(), SIGQUIT);
    else if (atomic_compare_exchange_strong(&forward.wanted, &(int){0}, number))
        sem_post(&forward.changed);
    errno = saved_errno;
}

static void *pass_on(void *unused)
{
    sem_wait(&forward.changed);
    int number = forward.wanted;
    if (number == CLOSING)
        return unused;
    fprintf(stderr, "pentad: waiting for the ranks to stop; %s kills them\n",
            number == SIGINT ? "Ctrl-C again" : "SIGQUIT");
    signal_step(number);
    /*
     * The tasks may not have started yet. srun forwards this one itself, without the controller. A
     * wrapper would die of it, and take the save along.
     */
    while (!forward.wrapped &&
           sem_timedwait(&forward.changed,
                         &(struct timespec){.tv_sec = time(NULL) + REMINDER_SECONDS}))
        kill(getpid(), SIGUSR1);
    return unused;
}

static bool runs_worker(spank_t spank)
{
    int count;
    char **words;
    if (spank_get_item(spank, S_JOB_ARGV, &count, &words))
        return false;
    for (int i = 0; i < count; i++) {
        bool named = !strcmp(words[i], "pentad-train") || pt_ends_with(words[i], "/pentad-train");
        forward.wrapped = i > 0;
        if (named && (i == 0 || (i + 1 < count && !strncmp(words[i + 1], "--", 2))))
            return true;
    }
    return false;
}

void pt_forward_prepare(void)
{
    forward.ignores_hangup = pt_signal_is_ignored(SIGHUP);
}

/*
 * Before 26.05, srun blocks these and has a thread in sigwait(). Linux prefers the main thread if
 * that does not block the signal, hence SA_NODEFER. The SIGCONT that comes with a hang-up is
 * discarded, or it would wake srun's thread, which could then take the other signal first.
 */
static void take_signals(void)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_RESTART | SA_SIGINFO | SA_NODEFER};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    sigaddset(&unblocked, SIGCONT);
    signal(SIGCONT, SIG_DFL);
    for (int i = 0; i < PT_COUNT(taken); i++) {
        sigaction(taken[i], &action, NULL);
        sigaddset(&unblocked, taken[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &unblocked, NULL);
}

int pt_forward_start(spank_t spank, struct pt_error *error)
{
    if (forward.started || pt_options_has("pty") || !runs_worker(spank))
        return 0;
    spank_get_item(spank, S_JOB_ID, &forward.job);
    spank_get_item(spank, S_JOB_STEPID, &forward.step);
    sem_init(&forward.changed, 0, 0);
    if (pt_thread_start(&forward.thread, pass_on, NULL, error))
        return -1;
    forward.started = true;
    take_signals();
    return 0;
}

void pt_forward_stop(void)
{
    if (!forward.started)
        return;
    for (int i = 0; i < PT_COUNT(taken); i++)
        signal(taken[i], SIG_IGN);
    forward.wanted = CLOSING;
    sem_post(&forward.changed);
    pthread_join(forward.thread, NULL);
    forward.started = false;
}
