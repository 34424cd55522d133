#include "common/subprocess.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/text.h"

enum { DEFAULT_OUTPUT_LIMIT = 256 << 20, CHUNK_SIZE = 64 << 10 };
enum { OUTPUT, ERRORS, STREAMS };

struct child {
    const struct pt_subprocess *how;
    struct pt_subprocess_result *result;
    pid_t pid;
    struct pollfd ours[STREAMS]; /* our ends of the pipes; -1 once they are closed */
    int theirs[STREAMS];         /* what the child writes to; -1 to leave stderr as it is */
};

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool open_pipe(struct child *child, int stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    child->ours[stream] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    child->theirs[stream] = ends[1];
    return true;
}

static bool open_streams(struct child *child)
{
    enum pt_stderr mode = child->how->stderr_mode;
    if (!open_pipe(child, OUTPUT))
        return false;
    if (mode == PT_STDERR_TEE)
        return open_pipe(child, ERRORS);
    if (mode == PT_STDERR_MERGE)
        child->theirs[ERRORS] = fcntl(child->theirs[OUTPUT], F_DUPFD_CLOEXEC, 0);
    if (mode == PT_STDERR_DISCARD)
        child->theirs[ERRORS] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return mode == PT_STDERR_INHERIT || child->theirs[ERRORS] >= 0;
}

/* The functions that start a child return an errno value, as posix_spawn() does. */

/* glibc has a call to close the rest only since 2.34. */
static int isolate(posix_spawn_file_actions_t *files, int output_fd)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return errno;
    int failure = posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int64_t fd;
    for (const struct dirent *entry; !failure && (entry = readdir(open_files));)
        if (pt_parse_integer(entry->d_name, STDERR_FILENO + 1, INT_MAX, &fd) && fd != output_fd &&
            !(fcntl((int)fd, F_GETFD) & FD_CLOEXEC))
            failure = posix_spawn_file_actions_addclose(files, (int)fd);
    closedir(open_files);
    return failure;
}

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
    for (; prefixes && *prefixes; prefixes++)
        if (!strncmp(text, *prefixes, strlen(*prefixes)))
            return true;
    return false;
}

/* The caller frees the array, which borrows its strings. */
static char **environment_of(const struct pt_subprocess *how)
{
    char **all = how->environment ? how->environment : environ;
    size_t count = 0, kept = 0;
    while (all[count])
        count++;
    char **environment = calloc(count + 1, sizeof *environment);
    for (size_t i = 0; environment && i < count; i++)
        if (!has_any_prefix(all[i], how->unset))
            environment[kept++] = all[i];
    return environment;
}

static int spawn(struct child *child)
{
    const struct pt_subprocess *how = child->how;
    int output_fd = how->output_fd ? how->output_fd : STDOUT_FILENO;
    posix_spawn_file_actions_t files;
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    char **environment = environment_of(how);
    failure = environment ? 0 : ENOMEM;
    if (!failure && child->theirs[ERRORS] >= 0)
        failure = posix_spawn_file_actions_adddup2(&files, child->theirs[ERRORS], STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&files, child->theirs[OUTPUT], output_fd);
    if (!failure && how->isolated)
        failure = isolate(&files, output_fd);
    if (!failure)
        failure = posix_spawnp(&child->pid, how->argv[0], &files, NULL, (char *const *)how->argv,
                               environment);
    free(environment);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static int fork_and_call(struct child *child, pid_t (*forker)(int))
{
    fflush(stdout);
    child->pid = forker(SIGKILL);
    if (child->pid != 0)
        return child->pid < 0 ? errno : 0;
    if (dup2(child->theirs[OUTPUT], STDOUT_FILENO) < 0 ||
        (child->theirs[ERRORS] >= 0 && dup2(child->theirs[ERRORS], STDERR_FILENO) < 0))
        _exit(PT_FAILED);
    int status = child->how->function(child->how->context);
    _exit(fflush(stdout) ? PT_FAILED : status);
}

/* Returns the bytes read, without waiting for any. */
static size_t take(struct pollfd *stream, char *data, size_t size)
{
    ssize_t count = stream->fd < 0 ? 0 : read(stream->fd, data, size);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        close_once(&stream->fd);
    return (size_t)pt_max(count, 0);
}

/* Returns how much has come on either stream, or -1 without memory. */
static ssize_t collect(struct child *child)
{
    struct pt_subprocess_result *result = child->result;
    char *output = realloc(result->output, result->size + CHUNK_SIZE + 1), errors[4096];
    if (!output)
        return -1;
    result->output = output;
    size_t count = take(&child->ours[OUTPUT], output + result->size, CHUNK_SIZE);
    result->size += count;
    output[result->size] = '\0';
    size_t limit = child->how->output_limit;
    result->flooded = result->size > (limit ? limit : DEFAULT_OUTPUT_LIMIT);

    /* At once: under PMIx, Slurm may end the step when the child ends. */
    size_t error_count = take(&child->ours[ERRORS], errors, sizeof errors);
    if (error_count) {
        fwrite(errors, 1, error_count, stderr);
        pt_append(result->errors, sizeof result->errors, "%.*s", (int)error_count, errors);
    }
    return (ssize_t)(count + error_count);
}

static void describe_end(const struct child *child, int wait_status)
{
    struct pt_subprocess_result *result = child->result;
    char *ending = result->ending;
    if (result->flooded) {
        pt_append(ending, sizeof result->ending, "wrote too much");
    } else if (result->late) {
        pt_append(ending, sizeof result->ending, "did not end within %d s", child->how->timeout);
    } else if (WIFSIGNALED(wait_status)) {
        result->signal = WTERMSIG(wait_status);
        pt_append(ending, sizeof result->ending, "ended on signal %d (%s)", result->signal,
                  strsignal(result->signal));
    } else {
        result->exit_status = WEXITSTATUS(wait_status);
        pt_append(ending, sizeof result->ending, "ended with status %d", result->exit_status);
    }
}

/* A pipe's end is no proof of the child's, nor the other way round: it may have children too. */
static int await(struct child *child, const char *name, struct pt_error *error)
{
    struct pt_subprocess_result *result = child->result;
    int64_t deadline = child->how->timeout ? child->how->timeout * INT64_C(1000) : INT64_MAX;
    struct pt_stopwatch stopwatch = {0};
    int wait_status = 0, wait_errno = 0, pause_ms = 1;
    ssize_t count = 0;
    pid_t ended = 0;
    while (pt_stopwatch_read(&stopwatch) < deadline) {
        if (!ended && (ended = waitpid(child->pid, &wait_status, WNOHANG)) < 0)
            wait_errno = errno;
        count = collect(child);
        if (count < 0 || result->flooded || (ended && !count))
            break;
        bool open = child->ours[OUTPUT].fd >= 0 || child->ours[ERRORS].fd >= 0;
        if (!ended)
            poll(child->ours, STREAMS, open ? PT_TICK_MS : (int)pt_min(pause_ms++, PT_TICK_MS));
    }
    result->late = !ended && count >= 0 && !result->flooded;
    if (!ended && !(result->late && child->how->spared))
        kill(child->pid, SIGKILL);
    if (count < 0)
        return pt_out_of_memory(error);
    if (ended < 0)
        return pt_fail(error, "cannot wait for %s: %s", name, strerror(wait_errno));
    describe_end(child, wait_status);
    return 0;
}

/* Without a `forker`, it spawns the program. */
int pt_subprocess_call_with(pid_t (*forker)(int), const struct pt_subprocess *how,
                            struct pt_subprocess_result *result, struct pt_error *error)
{
    struct child child = {how, result, .ours = {{.fd = -1}, {.fd = -1}}, .theirs = {-1, -1}};
    *result = (struct pt_subprocess_result){.exit_status = -1};
    int status = 0;
    if (open_streams(&child))
        result->start_errno = forker ? fork_and_call(&child, forker) : spawn(&child);
    else
        status = pt_fail(error, "cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
    for (int stream = 0; stream < STREAMS; stream++)
        close_once(&child.theirs[stream]);

    if (result->start_errno && forker)
        status = pt_fail(error, "cannot start a process: %s; check `ulimit -u`",
                         strerror(result->start_errno));
    else if (result->start_errno)
        status = pt_fail(error, "cannot run %s: %s", how->argv[0], strerror(result->start_errno));
    else if (!status)
        status = await(&child, forker ? "a process" : how->argv[0], error);

    /* A child that is spared keeps its pipes, or its next write would kill it. */
    for (int stream = 0; stream < STREAMS && !(result->late && how->spared); stream++)
        close_once(&child.ours[stream].fd);
    return status;
}

int pt_subprocess_run(const struct pt_subprocess *how, struct pt_subprocess_result *result,
                      struct pt_error *error)
{
    return pt_subprocess_call_with(NULL, how, result, error);
}
