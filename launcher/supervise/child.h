/* An srun that the supervisor follows line by line, and the signals that come meanwhile. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_CHILD_H
#define PENTAD_LAUNCHER_SUPERVISE_CHILD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

/* They are blocked from pt_signals_hold() on, also in Slurm's commands, which must outlive them. */
struct pt_held_signals {
    sigset_t heeded, before;
    int stop;   /* the first that asks for the run to go on later: SIGTERM, SIGUSR1 or SIGUSR2 */
    int cancel; /* the first that asks for its end: SIGINT, SIGQUIT or SIGHUP */
    pid_t srun; /* the user's, while it runs; else 0 */
    bool owes_sigterm; /* to its tasks */
};

void pt_signals_hold(struct pt_held_signals *signals);

/* Takes those that come within `seconds`, and gives srun all but SIGTERM. True if any ever has. */
bool pt_signals_take(struct pt_held_signals *signals, double seconds);

struct pt_srun_child {
    /* The caller sets these. */
    const char *const *argv;
    struct pt_held_signals *signals;
    void (*prepare)(void *context); /* in the child, for its environment */
    void (*take_line)(void *context, char *line);
    void *context;
    bool is_users; /* stderr is read and passed on; otherwise stdout too is read, and neither is */

    pid_t pid;
    int fd;
    bool ended;
    int status; /* as a shell gives it */
    size_t length;
    char line[512]; /* the start of one */
};

int pt_child_start(struct pt_srun_child *child, struct pt_error *error);

/* Reads for a tick at most. */
void pt_child_follow(struct pt_srun_child *child);

/* Kills it unless it has ended. srun leaves a process behind that then cancels the step. */
void pt_child_finish(struct pt_srun_child *child);

#endif
