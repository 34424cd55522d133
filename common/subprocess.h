/*
 * Work that may hang, crash or flood its output, in a child process: a program, or a function of
 * ours. The child inherits the calling thread's signal mask.
 */
#ifndef PENTAD_COMMON_SUBPROCESS_H
#define PENTAD_COMMON_SUBPROCESS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/error.h"

enum pt_stderr {
    PT_STDERR_INHERIT,
    PT_STDERR_DISCARD,
    PT_STDERR_MERGE, /* into the output */
    PT_STDERR_TEE,   /* passed on to ours at once, and its start is kept */
};

/* Zero is the default for all but what is to run. */
struct pt_subprocess {
    /* For pt_subprocess_run(). */
    const char *const *argv;  /* the program is looked up on PATH */
    char **environment;       /* ours by default */
    const char *const *unset; /* prefixes of the variables to leave out, and then NULL */
    int output_fd;            /* the child's descriptor to collect; stdout by default */
    bool isolated;            /* it gets no stdin, and nothing of ours beyond stdout and stderr */

    /* For pt_subprocess_call(): runs in the child, and returns its exit status. */
    int (*function)(const void *context);
    const void *context;

    enum pt_stderr stderr_mode;
    size_t output_limit; /* bytes; 256 MiB by default */
    int timeout;         /* seconds, not counting those for which the job is suspended */
    bool spared;         /* when it is late, it is left running */
};

struct pt_subprocess_result {
    char *output; /* NUL-terminated. The caller frees it, even after a failure */
    size_t size;
    char errors[1024];  /* with PT_STDERR_TEE */
    bool late, flooded; /* it is then killed, but not waited for: one that hangs may never die */
    int exit_status;    /* -1 unless it exited */
    int signal;         /* that ended it, or 0 */
    char ending[96];    /* as in "ended on signal 11 (Segmentation fault)" */
    int start_errno;    /* why it did not start, or 0 */
};

/*
 * Runs a program through posix_spawn(), so any thread of any process may call it. Fails only if
 * the child cannot be started or waited for.
 */
int pt_subprocess_run(const struct pt_subprocess *how, struct pt_subprocess_result *result,
                      struct pt_error *error);

/* What follows is inline, so that the plugin does not so much as import fork(). */

/* As fork(), but the child gets `death_signal` when the calling thread ends. */
static inline pid_t pt_fork(int death_signal)
{
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no exit status would come */
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, death_signal) || getppid() != parent))
        _exit(PT_FAILED);
    return child;
}

int pt_subprocess_call_with(pid_t (*forker)(int), const struct pt_subprocess *how,
                            struct pt_subprocess_result *result, struct pt_error *error);

/* As pt_subprocess_run(), for a function, in a child that dies with the caller. */
static inline int pt_subprocess_call(const struct pt_subprocess *how,
                                     struct pt_subprocess_result *result, struct pt_error *error)
{
    return pt_subprocess_call_with(pt_fork, how, result, error);
}

#endif
