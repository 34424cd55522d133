#include "worker/train/stop.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/signals.h"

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

int pt_stop_watch_limit(struct pt_stop *stop, struct pt_error *error)
{
    pt_stop_begin_steps();
    stop->began = stop->last_asked = pt_now();
    if (pt_time_limit_watch(&stop->limit, stop->tell, error))
        return -1;
    if (!stop->limit && stop->margin >= 0)
        PT_TELL(stop->tell, "--stop-before has no effect here, since this is no Slurm job");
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
    double now = pt_now(), end = pt_time_limit_end(stop->limit);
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
    pt_time_limit_recheck_by(stop->limit, last_chance);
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
