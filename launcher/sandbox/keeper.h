/*
 * Seeing to it that nothing outlives a sandbox. The process that the user started, the front, only
 * waits. Its child, the keeper, starts everything and inherits every orphan. The keeper is in a
 * process group of its own, so it is there to clean up even after a SIGKILL to the front's group.
 * If the keeper is killed instead, the front cleans up.
 */
#ifndef PENTAD_LAUNCHER_SANDBOX_KEEPER_H
#define PENTAD_LAUNCHER_SANDBOX_KEEPER_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"
#include "launcher/sandbox/isolation.h"

struct pt_keeper {
    pid_t pid;         /* 0 in the keeper itself */
    pid_t front_group; /* the one that has the terminal */
    sigset_t awaited, original_mask;
    int stop_signal; /* the signal that has asked the keeper to stop, or 0 */
};

/* Holds back the signals that would end the caller, from now on. */
void pt_keeper_hold_signals(struct pt_keeper *keeper);

/* Returns in both processes. */
int pt_keeper_fork(struct pt_keeper *keeper, struct pt_error *error);

/* In the front: passes signals on until the keeper has gone. Returns its exit status. */
int pt_keeper_wait(const struct pt_keeper *keeper);

/* Sleeps, though not past a signal or a child's exit. False once the keeper is to stop. */
bool pt_keeper_pause(struct pt_keeper *keeper, double seconds);

struct pt_daemon_start {
    char *const *argv;
    const char *log; /* the file that its output is appended to */
    /* Runs in the new process, or is NULL. Its error goes to the log, and ends that process. */
    int (*prepare)(const void *context, struct pt_error *error);
    const void *context;
};

/* Starts a program that has no terminal. */
int pt_keeper_start_daemon(const struct pt_keeper *keeper, const struct pt_daemon_start *start,
                           pid_t *pid, struct pt_error *error);

/* Runs the user's command in the front's place. Returns its exit status as a shell would, or -1. */
int pt_keeper_run(struct pt_keeper *keeper, char *const *command, struct pt_error *error);

/* Kills all that descends from the caller, and waits until it has gone. */
void pt_end_descendants(const struct pt_cgroups *cgroups);

#endif
