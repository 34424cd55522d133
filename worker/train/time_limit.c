#include "worker/train/time_limit.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"

/* Seconds between questions. The controller serves a whole cluster, so most are far apart. */
enum { SHORTEST_PAUSE = 2, LONGEST_PAUSE = 300 };

struct pt_time_limit {
    char job[32];
    char **environment;
    void (*tell)(const struct pt_error *note);
    _Atomic double end, recheck_by;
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

/* Without the user's SQUEUE_* defaults, which could hide the job or change the format. */
static char **plain_environment(void)
{
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        if (strncmp(environ[i], "SQUEUE_", strlen("SQUEUE_")) != 0)
            copy[kept++] = environ[i];
    return copy;
}

/* Its process, or 0. */
static pid_t start_squeue(struct pt_time_limit *limit, int output)
{
    char *argv[] = {(char[]){"squeue"},
                    (char[]){"--noheader"},
                    (char[]){"--format=%A %L"},
                    (char[]){"--jobs"},
                    limit->job,
                    NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    if (posix_spawn_file_actions_init(&actions))
        return 0;
    bool failed =
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
        posix_spawnp(&child, argv[0], &actions, NULL, argv, limit->environment);
    posix_spawn_file_actions_destroy(&actions);
    return failed ? 0 : child;
}

/* The id of one task of an array can list them all. */
static bool read_answer(FILE *answer, const char *job, double *left)
{
    char id[32], text[32];
    while (fscanf(answer, "%31s %31s", id, text) == 2)
        if (!strcmp(id, job))
            return pt_time_left_parse(text, left);
    return false;
}

static bool ask(struct pt_time_limit *limit, double *left)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    pid_t child = start_squeue(limit, ends[1]);
    close(ends[1]);
    FILE *answer = fdopen(ends[0], "r");
    bool answered = answer && read_answer(answer, limit->job, left);
    if (answer)
        fclose(answer);
    else
        close(ends[0]);
    if (child)
        waitpid(child, NULL, 0);
    return answered;
}

/* Half the time to the recheck, which may come nearer meanwhile. */
static void pause_from(const struct pt_time_limit *limit, double asked, double longest)
{
    do
        sleep(SHORTEST_PAUSE);
    while (pt_now() - asked < fmin((limit->recheck_by - asked) / 2, longest));
}

static void *watch(void *context)
{
    struct pt_time_limit *limit = context;
    double retry = SHORTEST_PAUSE;
    for (bool first = true;; first = false) {
        double asked = pt_now(), left;
        bool answered = ask(limit, &left);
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

int pt_time_limit_watch(struct pt_time_limit **limit, void (*tell)(const struct pt_error *note),
                        struct pt_error *error)
{
    static struct pt_time_limit only;
    const char *job = getenv("SLURM_JOB_ID");
    only = (struct pt_time_limit){.tell = tell, .end = announced_end(), .recheck_by = INFINITY};
    snprintf(only.job, sizeof only.job, "%s", job ? job : "");
    *limit = *only.job || isfinite(only.end) ? &only : NULL;
    if (!*only.job)
        return 0;
    only.environment = plain_environment();
    if (!only.environment)
        return pt_out_of_memory(error);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, watch, &only);
    if (failure)
        return pt_fail(error,
                       "cannot start the thread that watches the time limit: %s; raise the limit "
                       "on processes",
                       strerror(failure));
    pthread_detach(thread);
    return 0;
}

double pt_time_limit_end(const struct pt_time_limit *limit)
{
    return limit->end;
}

void pt_time_limit_recheck_by(struct pt_time_limit *limit, double time)
{
    limit->recheck_by = time;
}
