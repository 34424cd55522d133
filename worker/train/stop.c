#include "worker/train/stop.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/signals.h"
#include "common/subprocess.h"
#include "common/text.h"

enum { DEFAULT_MARGIN = 300 }; /* seconds */

static sigset_t heeded;
static atomic_int caught; /* the first */
static atomic_bool stepping;
static bool is_alone; /* otherwise the launcher answers Ctrl-C */

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void announce_stop(void)
{
    static const char note[] =
        "pentad-train: saving after this step; Ctrl-C again ends the run without that\n";
    static atomic_flag announced = ATOMIC_FLAG_INIT;
    if (is_alone && !atomic_flag_test_and_set(&announced))
        (void)!write(STDERR_FILENO, note, sizeof note - 1);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    bool from_keyboard = number == SIGINT || number == SIGQUIT;
    /* A write to any other broken pipe or socket fails with EPIPE, for its caller to deal with. */
    bool is_other_pipe = number == SIGPIPE && info->si_pid == getpid() && !pt_output_is_closed();
    if ((from_keyboard && !stepping) || (number == SIGINT && pt_interrupt_is_repeated()))
        die_of(number);
    else if (number == SIGINT)
        announce_stop();
    if (!is_other_pipe)
        atomic_compare_exchange_strong(&caught, &(int){0}, number);
    errno = saved_errno;
}

static void install_handler(void)
{
    struct sigaction action = {
        .sa_sigaction = on_signal, .sa_mask = heeded, .sa_flags = SA_RESTART | SA_SIGINFO};
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&heeded, number) == 1)
            sigaction(number, &action, NULL);
}

void pt_stop_catch_signals(void)
{
    is_alone = !getenv("PENTAD_LAYOUT");
    pt_stop_signals(&heeded);
    for (int number = 1; number < NSIG; number++)
        if (pt_signal_is_ignored(number))
            sigdelset(&heeded, number);
    install_handler();
}

void pt_stop_begin_steps(void)
{
    /* Again, since libraries take signals as they load: UCX takes SIGHUP. */
    if (!atomic_exchange(&stepping, true))
        install_handler();
}

/* Seconds between questions. The controller serves a whole cluster, so most are far apart. */
enum { SHORTEST_PAUSE = 2, LONGEST_PAUSE = 300 };

/* When Slurm will end this job. A thread asks squeue, so a busy controller holds up no step. */
struct pt_time_limit {
    char job[32];
    void (*tell)(const struct pt_error *note);
    _Atomic double end; /* infinite if there is no limit, or none is known yet */
    _Atomic double
        recheck_by; /* squeue is asked more often as this nears, to see a late extension */
};

bool pt_time_left_parse(const char *text, double *seconds)
{
    *seconds = strcmp(text, "UNLIMITED") ? 0 : INFINITY;
    if (isinf(*seconds) || !strcmp(text, "INVALID"))
        return true;
    for (int dashes = 0, colons = 0; isdigit((unsigned char)*text); text++) {
        char *end;
        *seconds += (double)strtol(text, &end, 10);
        if (!*end)
            return colons == 2 || (colons == 1 && !dashes);
        if (*end != ':' && (*end != '-' || colons || dashes))
            return false;
        ++*(*end == ':' ? &colons : &dashes);
        *seconds *= *end == '-' ? 24 : 60;
        text = end;
    }
    return false;
}

static bool ask_squeue(const char *job, double *left)
{
    const struct pt_subprocess squeue = {
        .argv = (const char *[]){"squeue", "--noheader", "--format=%A %L", "--jobs", job, NULL},
        .unset =
            (const char *[]){"SQUEUE_", NULL}, /* they could hide the job or change the format */
        .stderr_mode = PT_STDERR_DISCARD,
    };
    struct pt_subprocess_result result;
    struct pt_error error;
    const char *rest = pt_subprocess_run(&squeue, &result, &error) ? "" : result.output;
    char id[32], text[32];
    bool found = false;
    /* The id of one task of an array can list them all. */
    for (int length = 0; !found && sscanf(rest, "%31s %31s%n", id, text, &length) == 2;
         rest += length)
        found = !strcmp(id, job);
    free(result.output);
    return found && pt_time_left_parse(text, left);
}

/* Half the time to the recheck, which may come nearer meanwhile. */
static void pause_from(const struct pt_time_limit *limit, double asked, double longest)
{
    do
        sleep(SHORTEST_PAUSE);
    while (pt_now() - asked < fmin((limit->recheck_by - asked) / 2, longest));
}

static void *poll_squeue(void *context)
{
    struct pt_time_limit *limit = context;
    double retry = SHORTEST_PAUSE;
    for (bool first = true;; first = false) {
        double asked = pt_now(), left;
        bool answered = ask_squeue(limit->job, &left);
        if (answered)
            limit->end = asked + left;
        else if (first && isinf(limit->end))
            PT_TELL(limit->tell,
                    "squeue does not tell the time limit of job %s, so the run may not save before "
                    "it; give sbatch --signal=USR1@300, or set SLURM_JOB_END_TIME",
                    limit->job);
        retry = answered ? SHORTEST_PAUSE : fmin(2 * retry, LONGEST_PAUSE);
        pause_from(limit, asked, answered ? LONGEST_PAUSE : retry);
    }
    return NULL;
}

/* Set from Slurm 23.02 on, and never updated: a job that is past it has been given more time. */
static double announced_end(void)
{
    const char *text = getenv("SLURM_JOB_END_TIME");
    int64_t now = time(NULL), end;
    if (!text || !pt_parse_integer(text, now + 1, INT64_MAX, &end))
        return INFINITY;
    return pt_now() + (double)(end - now - 1);
}

int pt_stop_watch_limit(struct pt_stop *stop, struct pt_error *error)
{
    static struct pt_time_limit limit; /* its thread lasts as long as the process */
    const char *job = getenv("SLURM_JOB_ID");
    pt_stop_begin_steps();
    stop->began = stop->last_asked = pt_now();
    limit =
        (struct pt_time_limit){.tell = stop->tell, .end = announced_end(), .recheck_by = INFINITY};
    snprintf(limit.job, sizeof limit.job, "%s", job ? job : "");
    stop->limit = *limit.job || isfinite(limit.end) ? &limit : NULL;
    if (!stop->limit && stop->margin >= 0)
        PT_TELL(stop->tell, "--stop-before has no effect here, since this is no Slurm job");
    if (!*limit.job)
        return 0;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, poll_squeue, &limit);
    if (failure)
        return pt_fail(error,
                       "cannot start the thread that watches the time limit: %s; raise the limit "
                       "on processes",
                       strerror(failure));
    pthread_detach(thread);
    return 0;
}

double pt_stop_latest(const struct pt_stop *stop, double end, double longest_save)
{
    double allowed = end - stop->began;
    if (stop->margin >= 0)
        return end - (stop->margin < allowed ? stop->margin : allowed / 2);
    /* A save that is under way, the last one, and as much again for a busy file system. */
    return end - fmax(fmin(DEFAULT_MARGIN, allowed / 4), 3 * longest_save);
}

static bool is_out_of_time(struct pt_stop *stop, double longest_save)
{
    double now = pt_now(), end = stop->limit->end;
    stop->longest_step = fmax(stop->longest_step, now - stop->last_asked);
    stop->last_asked = now;
    if (stop->margin >= end - stop->began && !stop->told) {
        stop->told = true;
        PT_TELL(stop->tell,
                "--stop-before %.0f leaves nothing of the %.0f s to the time limit, so the run "
                "stops after half of them",
                stop->margin, end - stop->began);
    }
    /* The next chance to stop is a step away. */
    double last_chance = pt_stop_latest(stop, end, longest_save) - stop->longest_step;
    stop->limit->recheck_by = last_chance;
    return now >= last_chance;
}

const char *pt_stop_signal(void)
{
    return !caught ? NULL : caught == SIGPIPE ? "a closed output" : pt_stop_signal_name(caught);
}

const char *pt_stop_reason(struct pt_stop *stop, double longest_save)
{
    pt_stop_begin_steps();
    if (caught)
        return pt_stop_signal();
    return stop->limit && is_out_of_time(stop, longest_save) ? "the time limit" : NULL;
}
