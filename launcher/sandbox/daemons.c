#include "launcher/sandbox/daemons.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/process.h"
#include "launcher/sandbox/network.h"
#include "launcher/sandbox/slurm.h"
#include "launcher/sandbox/subnet.h"

#define POLL_SECONDS 0.05

enum { START_SECONDS = 60, LOG_NAME_SIZE = 64 };

struct daemon {
    const char *program;
    char log[LOG_NAME_SIZE]; /* within the directory */
    pid_t pid;
};

struct startup {
    struct pt_keeper *keeper;
    const struct pt_cluster *cluster;
    const struct pt_cgroups *cgroups;
    int node; /* whose slurmd is being started, or -1 */
    double deadline;
    int count;
    struct daemon daemons[PT_SANDBOX_MAX_NODES + 2];
    pid_t probe; /* the sinfo that is running, or 0 */
};

static int enter_node(const void *context, struct pt_error *error)
{
    const struct startup *startup = context;
    const struct pt_cluster *cluster = startup->cluster;
    /* As on a real node, whose host name is Slurm's name for it. */
    if (setenv("PMIX_HOSTNAME", cluster->nodes[startup->node].name, 1))
        return pt_out_of_memory(error);
    if (cluster->node_addresses && pt_subnet_enter(cluster, startup->node, error))
        return -1;
    return cluster->cgroups ? pt_cgroups_enter(startup->cgroups, cluster, startup->node, error) : 0;
}

static int spawn(const struct startup *startup, char **argv, const char *log, pid_t *pid,
                 struct pt_error *error)
{
    char program[PATH_MAX], path[PATH_MAX];
    char *name = argv[0];
    if (pt_slurm_find_program(name, program, error))
        return -1;
    argv[0] = program;
    const struct pt_daemon_start daemon = {argv, pt_cluster_path(startup->cluster, path, "%s", log),
                                           startup->node < 0 ? NULL : enter_node, startup};
    int result = pt_keeper_start_daemon(startup->keeper, &daemon, pid, error);
    argv[0] = name;
    return result;
}

static int start(struct startup *startup, char **argv, const char *log, struct pt_error *error)
{
    struct daemon *daemon = &startup->daemons[startup->count++];
    daemon->program = argv[0];
    snprintf(daemon->log, sizeof daemon->log, "%s", log);
    return spawn(startup, argv, log, &daemon->pid, error);
}

/* Counts the lines of a log that contain `word`, and keeps the last of them. */
static int search_log(const struct pt_cluster *cluster, const char *log, const char *word,
                      char *last, size_t size)
{
    char path[PATH_MAX], line[512];
    int count = 0;
    snprintf(last, size, "nothing");
    FILE *file = fopen(pt_cluster_path(cluster, path, "%s", log), "r");
    if (!file)
        return 0;
    while (fgets(line, sizeof line, file)) {
        if (strstr(line, word)) {
            snprintf(last, size, "%.*s", (int)strcspn(line, "\n"), line);
            count++;
        }
    }
    fclose(file);
    return count;
}

/* The directory is about to go, so the message carries what the log has to say. */
static int blame(const struct startup *startup, const struct daemon *daemon, const char *what,
                 struct pt_error *error)
{
    char line[512];
    search_log(startup->cluster, daemon->log, "", line, sizeof line);
    return pt_fail(error, "the sandbox's %s %s; its log ends with: %s", daemon->program, what,
                   line);
}

/* `ready` returns 1 or 0, or -1 with an error. A delay is held against `suspect`. */
static int await(struct startup *startup, int (*ready)(struct startup *, struct pt_error *),
                 const struct daemon *suspect, struct pt_error *error)
{
    int state;
    while ((state = ready(startup, error)) == 0) {
        for (int i = 0; i < startup->count; i++)
            if (waitpid(startup->daemons[i].pid, NULL, WNOHANG) > 0)
                return blame(startup, &startup->daemons[i], "stopped", error);
        if (pt_now() > startup->deadline)
            return blame(startup, suspect, "was not ready in time", error);
        if (!pt_keeper_pause(startup->keeper, POLL_SECONDS)) {
            *error = (struct pt_error){.status = PT_FAILED};
            return -1;
        }
    }
    return state < 0 ? -1 : 0;
}

static int munge_is_ready(struct startup *startup, struct pt_error *error)
{
    (void)error;
    char path[PATH_MAX]; /* written once the socket listens */
    return !access(pt_cluster_path(startup->cluster, path, "munged.pid"), F_OK);
}

static int controller_is_ready(struct startup *startup, struct pt_error *error)
{
    (void)error;
    return pt_network_is_listening(startup->cluster->controller_port);
}

static int nodes_are_ready(struct startup *startup, struct pt_error *error)
{
    static const char log[] = "sinfo.log";
    char path[PATH_MAX], line[64];
    if (!startup->probe) {
        char *argv[] = {"sinfo", "--noheader", "--Node", "--format=<%t>", NULL};
        unlink(pt_cluster_path(startup->cluster, path, "%s", log));
        return spawn(startup, argv, log, &startup->probe, error);
    }
    if (waitpid(startup->probe, NULL, WNOHANG) == 0)
        return 0;
    startup->probe = 0;
    return search_log(startup->cluster, log, "<idle>", line, sizeof line) ==
           startup->cluster->count;
}

static int start_munge(struct startup *startup, struct pt_error *error)
{
    const struct pt_cluster *cluster = startup->cluster;
    char socket[PATH_MAX], key[PATH_MAX], pid[PATH_MAX], seed[PATH_MAX];
    /* --force, because munged wants a socket that every user can reach, and we do not. */
    char *argv[] = {"munged",      "--foreground",
                    "--force",     "--origin=127.0.0.1",
                    "--socket",    pt_cluster_path(cluster, socket, "munge.socket"),
                    "--key-file",  pt_cluster_path(cluster, key, "munge.key"),
                    "--pid-file",  pt_cluster_path(cluster, pid, "munged.pid"),
                    "--seed-file", pt_cluster_path(cluster, seed, "munged.seed"),
                    NULL};
    if (start(startup, argv, "munged.log", error))
        return -1;
    return await(startup, munge_is_ready, &startup->daemons[0], error);
}

static int start_slurm(struct startup *startup, struct pt_error *error)
{
    const struct daemon *controller = &startup->daemons[startup->count];
    char *argv[] = {"slurmctld", "-D", "-c", NULL};
    if (start(startup, argv, "slurmctld.log", error) ||
        await(startup, controller_is_ready, controller, error))
        return -1;

    for (int i = 0; i < startup->cluster->count; i++) {
        const char *name = startup->cluster->nodes[i].name;
        char log[LOG_NAME_SIZE];
        char *node_argv[] = {"slurmd", "-D", "-N", (char *)name, NULL};
        snprintf(log, sizeof log, "n/%s/slurmd.out", name);
        startup->node = i;
        if (start(startup, node_argv, log, error))
            return -1;
    }
    startup->node = -1;
    return await(startup, nodes_are_ready, controller, error);
}

int pt_daemons_start(struct pt_keeper *keeper, const struct pt_cluster *cluster,
                     const struct pt_cgroups *cgroups, struct pt_error *error)
{
    struct startup startup = {.keeper = keeper,
                              .cluster = cluster,
                              .cgroups = cgroups,
                              .node = -1,
                              .deadline = pt_now() + START_SECONDS + cluster->count};
    return start_munge(&startup, error) || start_slurm(&startup, error) ? -1 : 0;
}
