#include "common/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"

/* Wrappers such as timeout(1) pass on a Ctrl-C that the terminal has delivered already. */
#define ECHO_SECONDS 0.5

static const char *const names[] = {
    [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",       [SIGQUIT] = "SIGQUIT", [SIGUSR1] = "SIGUSR1",
    [SIGUSR2] = "SIGUSR2", [SIGPIPE] = "SIGPIPE",     [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM",
    [SIGXCPU] = "SIGXCPU", [SIGVTALRM] = "SIGVTALRM", [SIGIO] = "SIGIO",     [SIGPWR] = "SIGPWR",
};

void pt_stop_signals(sigset_t *signals)
{
    sigemptyset(signals);
    for (int number = 1; number < PT_COUNT(names); number++)
        if (names[number])
            sigaddset(signals, number);
}

const char *pt_stop_signal_name(int number)
{
    return names[number];
}

bool pt_signal_is_ignored(int number)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

bool pt_interrupt_is_repeated(void)
{
    static _Atomic double first;
    double now = pt_now(), earlier = 0;
    return !atomic_compare_exchange_strong(&first, &earlier, now) && now - earlier > ECHO_SECONDS;
}

bool pt_output_is_closed(void)
{
    struct pollfd streams[] = {{.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    return poll(streams, PT_COUNT(streams), 0) > 0;
}

void pt_fill_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}
