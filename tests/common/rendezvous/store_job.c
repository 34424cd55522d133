#include "tests/common/rendezvous/store_job.h"

#include "tests/common/unit.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAUSE_MS = 10,
    PATIENCE = 12000, /* pauses: only a hang takes this long */
    PRINTING_MS = 200,
    BROKEN_REQUIREMENT = 99,
};

/* In a rank's process; on_failure takes no argument to carry them. */
static struct job *own_job;
static struct rank *own_rank;

void job_require(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "# line %d: not true: %s\n", line, condition);
    _exit(BROKEN_REQUIREMENT);
}

static void record_failure(const struct pt_error *failure, bool report)
{
    if (report) /* gives a rank that does not wait for the report the time to show it */
        poll(NULL, 0, PRINTING_MS);
    own_rank->failures++;
    own_rank->reported = report;
    own_rank->failure = *failure;
    own_rank->order = own_job->failures++;
    if (!own_job->failure_returns)
        _exit((int)failure->status);
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int job_create(void **state)
{
    struct job *job =
        mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(job != MAP_FAILED);

    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    assert_return_code(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_return_code(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    assert_return_code(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    job->port_holder = fd;
    job->port = ntohs(address.sin_port);
    *state = job;
    return 0;
}

int job_destroy(void **state)
{
    struct job *job = *state;
    job_signal(job, 0, JOB_MAX_RANKS - 1, SIGKILL);
    job_wait(job, 0, JOB_MAX_RANKS - 1);
    close(job->port_holder);
    return munmap(job, sizeof *job);
}

void job_plan(struct job *job, int world, int timeout)
{
    job->world = world;
    for (int i = 0; i < world; i++) {
        struct rank *rank = &job->ranks[i];
        snprintf(rank->node, sizeof rank->node, "n%d", i / JOB_RANKS_PER_NODE + 1);
        rank->options = (struct pt_store_options){.address = "127.0.0.1",
                                                  .port = job->port,
                                                  .secret = "open sesame",
                                                  .node = rank->node,
                                                  .rank = i,
                                                  .world = world,
                                                  .timeout = timeout,
                                                  .on_failure = record_failure};
    }
}

void job_start_rank(struct job *job, int rank, job_body *body)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid > 0) {
        job->ranks[rank].pid = pid;
        return;
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGSEGV, SIG_DFL); /* cmocka's handler would run the remaining tests here too */
    own_job = job;
    own_rank = &job->ranks[rank];
    struct pt_store *store;
    if (pt_store_open(&own_rank->options, &store, &own_rank->failure) < 0)
        _exit((int)own_rank->failure.status);
    job->opened++;
    body(job, rank, store);
    pt_store_close(store);
    _exit((int)own_rank->failure.status);
}

void job_start(struct job *job, job_body *body)
{
    for (int rank = 0; rank < job->world; rank++)
        job_start_rank(job, rank, body);
}

void job_signal(const struct job *job, int first, int last, int signal)
{
    for (int rank = first; rank <= last; rank++)
        if (job->ranks[rank].pid > 0)
            kill(job->ranks[rank].pid, signal);
}

void job_wait(struct job *job, int first, int last)
{
    for (struct rank *rank = &job->ranks[first]; rank <= &job->ranks[last]; rank++) {
        for (int pauses = 0, status; rank->pid > 0; pauses++) {
            assert_true(pauses < PATIENCE);
            if (waitpid(rank->pid, &status, WNOHANG) == 0) {
                poll(NULL, 0, PAUSE_MS);
                continue;
            }
            rank->pid = 0;
            rank->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
        }
    }
}

void job_await(const atomic_int *counter, int value)
{
    for (int pauses = 0; *counter < value && pauses < PATIENCE; pauses++)
        poll(NULL, 0, PAUSE_MS);
    if (own_job)
        require(*counter >= value);
    else
        assert_true(*counter >= value);
}

int job_call(const struct job *job)
{
    struct sockaddr_in address = loopback(job->port);
    for (int pauses = 0;; pauses++) {
        assert_true(pauses < PATIENCE);
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return fd;
        close(fd);
        poll(NULL, 0, PAUSE_MS);
    }
}

void job_assert_success(struct job *job)
{
    job_wait(job, 0, job->world - 1);
    for (int rank = 0; rank < job->world; rank++) {
        assert_string_equal(job->ranks[rank].failure.message, "");
        assert_int_equal(job->ranks[rank].exit_status, 0);
    }
}

int job_assert_failure(struct job *job, unsigned mask, enum pt_status status, const char *text)
{
    int reporter = -1;
    for (int i = 0; mask >> i; i++) {
        if (!(mask >> i & 1))
            continue;
        job_wait(job, i, i);
        const struct rank *rank = &job->ranks[i];
        assert_contains(rank->failure.message, text);
        assert_int_equal(rank->exit_status, status);
        assert_int_equal(rank->failures, 1);
        assert_int_equal(rank->reported, rank->order == 0);
        if (rank->reported)
            reporter = i;
    }
    assert_true(reporter >= 0);
    return reporter;
}
