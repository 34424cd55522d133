#include "common/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/text.h"
#include "launcher/process.h"

enum { POLL_MS = 20 };

static _Noreturn void be_child(const struct pt_errand *errand, pid_t parent, int out, int err)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || dup2(out, STDOUT_FILENO) < 0 ||
        dup2(err, STDERR_FILENO) < 0)
        _exit(PT_FAILED);
    int status = errand->run(errand->context);
    _exit(fflush(stdout) ? PT_FAILED : status);
}

/* At once: under PMIx, Slurm may end the step when the child ends. False if nothing came. */
static bool pass_on(struct pollfd *err, int milliseconds, struct pt_errand_result *result)
{
    char text[4096];
    if (poll(err, 1, milliseconds) <= 0)
        return false;
    ssize_t count = read(err->fd, text, sizeof text);
    if (count <= 0) {
        err->fd = -1;
        return false;
    }
    fwrite(text, 1, count, stderr);
    pt_append(result->said, sizeof result->said, "%.*s", (int)count, text);
    return true;
}

/* One that hangs in a driver or on a server may not even die, so no wait here blocks. */
static void await(const struct pt_errand *errand, pid_t child, int err_fd,
                  struct pt_errand_result *result)
{
    struct pollfd err = {.fd = err_fd, .events = POLLIN};
    double deadline = pt_now() + errand->timeout;
    int status = 0;
    while (!result->late && !waitpid(child, &status, WNOHANG)) {
        pass_on(&err, err.fd < 0 ? 1 : POLL_MS, result);
        result->late = pt_now() > deadline;
    }
    while (pt_now() < deadline && pass_on(&err, 0, result))
        continue;
    if (result->late && !errand->spared)
        kill(child, SIGKILL);

    result->exit_status = !result->late && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    char *ending = result->ending;
    if (result->late)
        pt_append(ending, sizeof result->ending, "did not end within %d s", errand->timeout);
    else if (WIFSIGNALED(status))
        pt_append(ending, sizeof result->ending, "ended on signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else
        pt_append(ending, sizeof result->ending, "ended with status %d", result->exit_status);
}

static int read_output(int out, struct pt_blob *output, struct pt_error *error)
{
    struct stat status;
    output->data = fstat(out, &status) ? NULL : calloc(status.st_size + 1, 1);
    ssize_t size = output->data ? pread(out, output->data, status.st_size, 0) : -1;
    if (size < 0)
        return pt_out_of_memory(error);
    output->size = size;
    return 0;
}

static int start_and_await(const struct pt_errand *errand, int out, struct pt_errand_result *result,
                           struct pt_error *error)
{
    int err[2];
    if (pipe2(err, O_CLOEXEC))
        return pt_fail(error, "cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no exit status would come */
    fflush(stdout);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        be_child(errand, parent, out, err[1]);
    int cause = errno;
    close(err[1]);
    if (child > 0)
        await(errand, child, err[0], result);
    close(err[0]);
    if (child < 0)
        return pt_fail(error, "cannot start a process: %s; check `ulimit -u`", strerror(cause));
    return read_output(out, &result->output, error);
}

int pt_errand_run(const struct pt_errand *errand, struct pt_errand_result *result,
                  struct pt_error *error)
{
    *result = (struct pt_errand_result){0};
    int out = memfd_create("pentad-errand", MFD_CLOEXEC);
    if (out < 0)
        return pt_fail(error, "cannot make a file in memory: %s; check `ulimit -n`",
                       strerror(errno));
    int status = start_and_await(errand, out, result, error);
    close(out);
    return status;
}
