#include "plugin/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/system.h"
#include "common/text.h"

/*
 * What slurmstepd or another plugin opened as root is not for the launcher, which runs in the
 * user's environment. glibc has a call for this only since 2.34. Returns an errno value.
 */
static int close_the_rest(posix_spawn_file_actions_t *files)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return errno;
    int failure = 0;
    int64_t fd;
    for (const struct dirent *entry; !failure && (entry = readdir(open_files));)
        if (pt_parse_integer(entry->d_name, PT_CHILD_REPLY_FD + 1, INT_MAX, &fd) &&
            !(fcntl((int)fd, F_GETFD) & FD_CLOEXEC))
            failure = posix_spawn_file_actions_addclose(files, (int)fd);
    closedir(open_files);
    return failure;
}

/* Returns an errno value. The launcher must not read the task's input. */
static int spawn(char **argv, char **environment, int reply_fd, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&files, reply_fd, PT_CHILD_REPLY_FD);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = close_the_rest(&files);
    if (!failure)
        failure = posix_spawn(pid, argv[0], &files, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* Takes what is there, up to a byte more than a reply may have. False at the pipe's end. */
static bool read_reply(int fd, struct pt_child *child)
{
    ssize_t count;
    while ((count = read(fd, child->reply + child->length, sizeof child->reply - child->length)) >
           0)
        child->length += (size_t)count;
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

/* The pipe's end is no proof of the child's, nor the other way round: it may have children too. */
static int watch(pid_t pid, int fd, int seconds, struct pt_child *child, struct pt_error *error)
{
    struct pt_stopwatch stopwatch = {0};
    struct pollfd reply = {.fd = fd, .events = POLLIN};
    int pause_ms = 1;
    while (pt_stopwatch_read(&stopwatch) < seconds * INT64_C(1000)) {
        pid_t ended = waitpid(pid, &child->wait_status, WNOHANG);
        if (ended < 0)
            return pt_fail(error, "cannot wait for the launcher: %s", strerror(errno));
        if (reply.fd >= 0 && !read_reply(fd, child))
            reply.fd = -1;
        if (ended || child->length > PT_HANDOFF_SIZE) {
            child->fate = child->length > PT_HANDOFF_SIZE ? PT_CHILD_FLOODED : PT_CHILD_ENDED;
            if (!ended)
                kill(pid, SIGKILL);
            return 0;
        }
        poll(&reply, 1, reply.fd >= 0 ? PT_TICK_MS : pause_ms);
        if (reply.fd < 0)
            pause_ms = (int)pt_min(pause_ms + 1, PT_TICK_MS);
    }
    /* Not waited for: one that is stuck in a file system may never go. */
    kill(pid, SIGKILL);
    child->fate = PT_CHILD_LATE;
    return 0;
}

int pt_child_run(char **argv, char **environment, int seconds, struct pt_child *child,
                 struct pt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return pt_fail(error, "cannot make a pipe to the launcher: %s", strerror(errno));
    fcntl(ends[0], F_SETFL, O_NONBLOCK); /* our end alone */

    pid_t pid = 0;
    int failure = spawn(argv, environment, ends[1], &pid);
    close(ends[1]);
    int result = failure ? pt_fail(error,
                                   "cannot run %s: %s; install pentad there, or set launcher= in "
                                   "plugstack.conf",
                                   argv[0], strerror(failure))
                         : watch(pid, ends[0], seconds, child, error);
    close(ends[0]);
    return result;
}
