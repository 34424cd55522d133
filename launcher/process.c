#include "launcher/process.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/subprocess.h"
#include "common/text.h"

static bool is_program(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

static bool search(const char *directories, const char *name, char path[PATH_MAX])
{
    while (directories) {
        int length = (int)strcspn(directories, ":");
        /* An empty entry means the current directory. */
        if (snprintf(path, PATH_MAX, "%.*s%s/%s", length, directories, length ? "" : ".", name) <
                PATH_MAX &&
            is_program(path))
            return true;
        directories = directories[length] ? directories + length + 1 : NULL;
    }
    return false;
}

bool pt_find_program(const char *name, const char *more, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
    const char *directories = getenv("PATH");
    return search(directories ? directories : "/bin:/usr/bin", name, path) ||
           search(more, name, path);
}

int pt_check_command(const char *name, struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_find_program(name, NULL, path))
        return 0;
    if (strchr(name, '/'))
        return pt_refuse(error, "'%s' is not an executable file; check its path and mode", name);
    return pt_refuse(error, "there is no program '%s' on PATH; give its path", name);
}

bool pt_srun_has_plugin(void)
{
    struct pt_subprocess srun = {.argv = (const char *[]){"srun", "--help", NULL}};
    struct pt_subprocess_result help;
    struct pt_error met_again; /* by the srun that follows */
    bool found =
        !pt_subprocess_run(&srun, &help, &met_again) && strstr(help.output, "--parallel-layout");
    free(help.output);
    return found;
}

int pt_exec(char *const *command, struct pt_error *error)
{
    execvp(command[0], command);
    return pt_refuse(error, "cannot run '%s': %s", command[0], strerror(errno));
}

bool pt_getenv_int(const char *name, int low, int high, int *number)
{
    const char *text = getenv(name);
    int64_t value;
    if (!text || !pt_parse_integer(text, low, high, &value))
        return false;
    *number = (int)value;
    return true;
}

int pt_set_defaults(const struct pt_env_variable *settings, int count, struct pt_error *error)
{
    for (int i = 0; i < count; i++)
        if (setenv(settings[i].name, settings[i].value, 0))
            return pt_out_of_memory(error);
    return 0;
}

int pt_share_machine(int ranks, struct pt_error *error)
{
    struct pt_cpuset allowed;
    pt_get_affinity(&allowed);
    int cpus = pt_cpuset_count(&allowed);

    char threads[16];
    snprintf(threads, sizeof threads, "%d", (int)pt_max(1, cpus / ranks));
    const struct pt_env_variable settings[] = {
        {"OMP_NUM_THREADS", threads},
        /* A rank that spins while it waits takes the core from the one that it waits for. */
        {"OMPI_MCA_mpi_yield_when_idle", ranks > cpus ? "1" : "0"},
    };
    return pt_set_defaults(settings, PT_COUNT(settings), error);
}

void pt_unset_prefixed(const char *prefix)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, prefix, strlen(prefix)) != 0)
            *kept++ = *entry;
    *kept = NULL;
}

int pt_shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? PT_SIGNALLED + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

unsigned long long pt_process_status(pid_t pid, const char *name, int base)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    unsigned long long value = 0;
    while (fgets(text, sizeof text, file))
        if (!strncmp(text, name, strlen(name)))
            value = strtoull(text + strlen(name), NULL, base);
    fclose(file);
    return value;
}

pid_t pt_parent_of(pid_t pid)
{
    return (pid_t)pt_process_status(pid, "PPid:", 10);
}

int pt_signal_children(pid_t parent, int number, bool whole_groups)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int signalled = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pt_parent_of(pid) == parent)
            signalled += !kill(whole_groups ? -pid : pid, number);
    }
    closedir(processes);
    return signalled;
}

void pt_node_name(char name[PT_HOST_NAME_SIZE])
{
    const char *given = getenv("SLURMD_NODENAME");
    if (given || gethostname(name, PT_HOST_NAME_SIZE))
        snprintf(name, PT_HOST_NAME_SIZE, "%s", given ? given : "localhost");
}

void pt_expand_node_name(const char *pattern, const char *name, char path[PATH_MAX])
{
    path[0] = '\0';
    for (const char *mark; (mark = strstr(pattern, "%n")); pattern = mark + 2)
        pt_append(path, PATH_MAX, "%.*s%s", (int)(mark - pattern), pattern, name);
    pt_append(path, PATH_MAX, "%s", pattern);
}

void pt_expand_node_description(const char *pattern, const char *name, char what[PATH_MAX])
{
    pt_expand_node_name(pattern, name, what);
    char target[PATH_MAX];
    ssize_t length = access(what, F_OK) ? readlink(what, target, sizeof target - 1) : -1;
    if (length > 0)
        snprintf(what, PATH_MAX, "%.*s", (int)length, target);
}
