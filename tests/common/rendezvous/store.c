#include "tests/common/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/protocol.h"
#include "tests/common/rendezvous/store_job.h"

/* Timeouts, in seconds: one that never passes, and one for tests that wait for it. */
enum { NEVER = 3600, SOON = 2 };

static void exchange(struct job *job, int rank, struct pt_store *store)
{
    struct pt_error error;
    char key[32];
    unsigned char value[PT_STORE_MAX_VALUE], expected[sizeof value];
    int next = (rank + 1) % job->world;
    for (int round = 1; round <= 3; round++) { /* later rounds overwrite */
        snprintf(key, sizeof key, "from/%d", rank);
        memset(value, rank + round, sizeof value);
        require(pt_store_put(store, key, value, sizeof value, &error) == 0);
        if (round > 1)
            require(pt_store_barrier(store, &error) == 0);

        snprintf(key, sizeof key, "from/%d", next);
        memset(expected, next + round, sizeof expected);
        require(pt_store_get(store, key, value, sizeof value, &error) == 0);
        require(memcmp(value, expected, sizeof value) == 0);

        job->counter++;
        require(pt_store_barrier(store, &error) == 0);
        require(job->counter >= round * job->world);
    }
}

/* Five groups each wait for a key of their own, which rank 0 puts once they are about to ask. */
static void wait_in_groups(struct job *job, int rank, struct pt_store *store)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e"};
    struct pt_error error;
    int value = -1;
    job->counter++;
    if (rank > 0) {
        require(pt_store_get(store, keys[rank % 5], &value, sizeof value, &error) == 0);
        require(value == rank % 5);
    } else {
        job_await(&job->counter, job->world);
    }
    /* The second put of a key must answer nobody again, or a rank would leave the barrier early. */
    for (int i = 0; rank == 0 && i < 2 * PT_COUNT(keys); i++)
        require(pt_store_put(store, keys[i % 5], &(int){i % 5}, sizeof value, &error) == 0);
    job->cue += rank == 0;
    require(pt_store_barrier(store, &error) == 0 && job->cue);
}

/* Like a main thread that is stuck in a collective. */
static void await_cue(struct job *job, int rank, struct pt_store *store)
{
    (void)rank, (void)store;
    job_await(&job->cue, 1);
}

/* Returns once all ranks have arrived. */
static struct job *start_waiting(void **state, int world, int timeout)
{
    struct job *job = *state;
    job_plan(job, world, timeout);
    job_start(job, await_cue);
    job_await(&job->opened, world);
    return job;
}

static struct job *run(void **state, int world, job_body *body)
{
    struct job *job = *state;
    job_plan(job, world, NEVER);
    job_start(job, body);
    return job;
}

static void ranks_exchange_values_though_rank_0_is_last(void **state)
{
    struct job *job = *state;
    job_plan(job, 5, NEVER);
    for (int rank = 1; rank < 5; rank++)
        job_start_rank(job, rank, exchange);
    poll(NULL, 0, 300);
    assert_int_equal(job->opened, 0);
    job_start_rank(job, 0, exchange);
    job_assert_success(job);
}

static void a_put_answers_those_who_wait_for_its_key_once(void **state)
{
    job_assert_success(run(state, 21, wait_in_groups));
}

static void more_ranks_than_the_soft_limit_on_files(void **state)
{
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){JOB_MAX_RANKS / 4, before.rlim_max});
    struct job *job = run(state, JOB_MAX_RANKS, exchange);
    setrlimit(RLIMIT_NOFILE, &before);
    job_assert_success(job);
}

static void misuse(struct job *job, int rank, struct pt_store *store)
{
    (void)job, (void)rank;
    struct pt_error error;
    char text[PT_STORE_MAX_VALUE + 1] = {0};
    require(pt_store_put(store, "big", text, sizeof text, &error) < 0);
    require(strstr(error.message, "'big' has 4097"));
    memset(text, 'k', PT_STORE_MAX_KEY);
    require(pt_store_put(store, text, NULL, 0, &error) == 0);
    require(pt_store_get(store, text, NULL, 0, &error) == 0);
    require(pt_store_get(store, text, text, 8, &error) < 0);
    require(strstr(error.message, "holds 0 bytes, not 8"));
    text[PT_STORE_MAX_KEY] = 'k';
    require(pt_store_put(store, text, NULL, 0, &error) < 0);
}

static void sizes_are_bounded_and_checked(void **state)
{
    job_assert_success(run(state, 2, misuse));
}

static void work_alone(struct job *job, int rank, struct pt_store *store)
{
    struct pt_error error;
    exchange(job, rank, store);
    misuse(job, rank, store);
    require(pt_store_get(store, "absent", NULL, 0, &error) < 0);
    pt_store_abort(store, &error);
}

static void one_rank_needs_no_network(void **state)
{
    struct job *job = *state;
    job_plan(job, 1, NEVER);
    job->ranks[0].options.address = job->ranks[0].options.secret = NULL;
    job_start(job, work_alone);
    job_assert_failure(job, 0x1, PT_FAILED, "waits for the key 'absent'");
}

static void inspect_process(struct job *job, int rank, struct pt_store *store)
{
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
        require(fcntl(fd, F_GETFD) != 0); /* closed, or closed on exec */

    /* A thread that had not blocked it would take this, and end the process. */
    sigset_t set;
    int received;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    exchange(job, rank, store);
    require(sigwait(&set, &received) == 0);
}

static void files_and_signals_stay_the_programs(void **state)
{
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    job_assert_success(run(state, 2, inspect_process));
}

static void assert_hung_up_on(int fd)
{
    char byte;
    assert_true(recv(fd, &byte, 1, 0) <= 0);
    close(fd);
}

#define TERMS "\0\0\0\3\0\0\0\1"

static void strangers_do_no_harm(void **state)
{
    struct job *job = *state;
    job_plan(job, 3, NEVER);
    job_start_rank(job, 0, exchange);
    job_start_rank(job, 1, exchange);

    const struct pt_frame frames[] = {
        {.type = PT_FRAME_HELLO, .number = 2, .value = "open sesamE" TERMS, .size = 19},
        {.type = PT_FRAME_HELLO, .number = 2, .value = "open sesam" TERMS, .size = 18},
        {.type = PT_FRAME_HELLO, .number = 2},
        {.type = PT_FRAME_ABORT, .number = 1, .value = "open sesame" TERMS, .size = 19},
    };
    for (int i = 0; i < PT_COUNT(frames); i++) {
        int fd = job_call(job);
        pt_frame_send(fd, &frames[i]);
        assert_hung_up_on(fd);
    }
    const char noise[][PT_FRAME_HEADER + 20] = {
        "GET / HTTP/1.1\r\n\r\n",
        ("PT\1\1\0\0\0\2\0\0\0\0\0\23open sesame" TERMS), /* another version */
        "PT\2\1\0\0\0\2\377\377\0\0\0\0",                 /* too long a key */
        "PT\2\1\0\0\0\2\0\0\0\0\20\1",                    /* too long a value */
    };
    for (int i = 0; i < PT_COUNT(noise); i++) {
        int fd = job_call(job);
        send(fd, noise[i], sizeof noise[i], MSG_NOSIGNAL);
        assert_hung_up_on(fd);
    }
    int idlers[100]; /* more than the server has room for */
    for (int i = 0; i < PT_COUNT(idlers); i++) {
        idlers[i] = job_call(job);
        send(idlers[i], "PT\2", i % 4, MSG_NOSIGNAL);
    }

    job_start_rank(job, 2, exchange);
    job_assert_success(job);
    for (int i = 0; i < PT_COUNT(idlers); i++)
        assert_hung_up_on(idlers[i]);
}

static void frames_have_a_fixed_layout_and_may_come_in_pieces(void **state)
{
    (void)state;
    static const char wire[] = "PT\2\3\1\2\3\4\0\1\0\0\0\2kvv";
    char sent[sizeof wire] = {0};
    int pair[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    struct pt_frame frame = {PT_FRAME_PUT, 0x01020304, "k", "vv", 2};
    pt_frame_send(pair[0], &frame);
    assert_int_equal(read(pair[1], sent, sizeof sent), sizeof wire - 1);
    assert_memory_equal(sent, wire, sizeof wire);

    struct pt_inbox inbox = {0};
    frame = (struct pt_frame){0};
    for (size_t i = 0; i < sizeof wire - 1; i++) {
        assert_int_equal(pt_frame_receive(pair[1], &inbox, &frame), PT_INBOX_PENDING);
        assert_int_equal(write(pair[0], &wire[i], 1), 1);
    }
    assert_int_equal(pt_frame_receive(pair[1], &inbox, &frame), PT_INBOX_FRAME);
    assert_int_equal(frame.number, 0x01020304);
    assert_string_equal(frame.key, "k");

    close(pair[0]);
    pt_frame_send(pair[1], &frame); /* without SIGPIPE */
    assert_int_equal(pt_frame_receive(pair[1], &inbox, &frame), PT_INBOX_CLOSED);
    close(pair[1]);
}

static void refuse(struct job *job, int rank, struct pt_store *store)
{
    (void)job, (void)rank;
    pt_store_abort(store, &(struct pt_error){PT_BAD_INPUT, "no such file"});
}

static void the_same_bad_input_everywhere_is_one_message(void **state)
{
    struct job *job = run(state, 8, refuse);
    assert_int_equal(job_assert_failure(job, 0xff, PT_BAD_INPUT, "no such file"), 0);
    assert_string_equal(job->ranks[0].failure.message, "no such file");
}

static void fail_on_rank_5(struct job *job, int rank, struct pt_store *store)
{
    struct pt_error error = {PT_FAILED, "disk full"};
    if (rank == 5)
        pt_store_abort(store, &error);
    require(pt_store_get(store, "never", NULL, 0, &error) < 0);
    require(job->ranks[rank].failures == 1);
    require(strcmp(error.message, job->ranks[rank].failure.message) == 0);
    require(pt_store_barrier(store, &error) < 0);
    pt_store_abort(store, &error);
}

static void waiting_calls_fail_once_on_failure_has_returned(void **state)
{
    ((struct job *)*state)->failure_returns = true;
    struct job *job = run(state, 6, fail_on_rank_5);
    assert_int_equal(job_assert_failure(job, 0x3f, PT_FAILED, "rank 5 on n2: disk full"), 0);
}

static void leave_out_the_barrier(struct job *job, int rank, struct pt_store *store)
{
    (void)job;
    if (rank != 2)
        pt_store_barrier(store, &(struct pt_error){0});
}

static void ranks_that_wait_for_each_other_are_told(void **state)
{
    struct job *job = run(state, 3, leave_out_the_barrier);
    job_assert_failure(job, 0x7, PT_FAILED, "rank 0 at a barrier, and rank 2 on n1 to leave");
}

static void a_dead_rank_is_named_without_a_timeout(void **state)
{
    struct job *job = start_waiting(state, 6, NEVER);
    job_signal(job, 4, 4, SIGKILL);
    assert_int_equal(job_assert_failure(job, 0x2f, PT_FAILED, "rank 4 on n2 died"), 0);
}

static void a_frozen_rank_is_named_and_stays_quiet_when_it_thaws(void **state)
{
    struct job *job = start_waiting(state, 3, SOON);
    job_signal(job, 1, 1, SIGSTOP);
    job_wait(job, 0, 0);
    job_signal(job, 1, 1, SIGCONT);
    assert_int_equal(job_assert_failure(job, 0x7, PT_FAILED, "rank 1 on n1 has been silent"), 0);
}

static void a_busy_or_suspended_job_is_not_a_frozen_one(void **state)
{
    struct job *job = start_waiting(state, 3, SOON);
    poll(NULL, 0, SOON * 1250);
    job_signal(job, 0, 2, SIGSTOP);
    poll(NULL, 0, SOON * 1250);
    job_signal(job, 0, 2, SIGCONT);
    job->cue = 1;
    job_assert_success(job);
}

static void absent_ranks_are_named_as_ranges(void **state)
{
    struct job *job = *state;
    job_plan(job, 9, SOON);
    job->ranks[8].options.secret = "another job's";
    job->ranks[8].options.timeout = NEVER;
    const int present[] = {1, 3, 8, 0};
    for (int i = 0; i < PT_COUNT(present); i++)
        job_start_rank(job, present[i], exchange);
    assert_int_equal(job_assert_failure(job, 0xb, PT_FAILED, "ranks 2, 4-8 of 9 did not"), 0);
    assert_contains(job->ranks[0].failure.message, "secret were refused");
}

static void a_rank_claimed_twice_is_bad_input(void **state)
{
    struct job *job = *state;
    job_plan(job, 3, NEVER);
    job->ranks[2].options.rank = 1;
    job_start(job, exchange);
    job_assert_failure(job, 0x7, PT_BAD_INPUT, "claims rank 1, which is taken");
}

static void worlds_that_differ_are_bad_input(void **state)
{
    struct job *job = *state;
    job_plan(job, 2, NEVER);
    job->ranks[1].options.world = 4;
    job_start(job, exchange);
    job_assert_failure(job, 0x3, PT_BAD_INPUT, "rank 1 on n1 expects 4 ranks");
}

static void a_taken_port_is_an_error(void **state)
{
    struct job *job = *state;
    job_plan(job, 2, NEVER);
    assert_return_code(listen(job->port_holder, 1), 0);
    struct pt_store *store;
    struct pt_error error;
    assert_int_equal(pt_store_open(&job->ranks[0].options, &store, &error), -1);
    assert_contains(error.message, "cannot listen on 127.0.0.1");
}

/* Which survivor comes first is a race that the lowest is only favoured to win. */
static void one_survivor_reports_that_rank_0_died(void **state)
{
    struct job *job = start_waiting(state, 6, NEVER);
    job_signal(job, 0, 0, SIGKILL);
    job_assert_failure(job, 0x3e, PT_FAILED, "rank 0 on n1 died");
}

static void one_survivor_reports_that_rank_0_froze(void **state)
{
    struct job *job = start_waiting(state, 4, SOON);
    job_signal(job, 0, 0, SIGSTOP);
    job_assert_failure(job, 0xe, PT_FAILED, "rank 0 on n1 has been silent for 2 s");
}

static void one_rank_reports_that_rank_0_never_came(void **state)
{
    struct job *job = *state;
    job_plan(job, 5, 1);
    for (int rank = 1; rank < 4; rank++)
        job_start_rank(job, rank, exchange);
    job_assert_failure(job, 0xe, PT_FAILED, "ranks 0, 4 of 5 did not arrive");
}

static void the_next_node_reports_that_the_first_is_lost(void **state)
{
    struct job *job = start_waiting(state, 7, NEVER);
    /* As on a dead node, nobody can take over the port, and nothing answers there. */
    for (int pauses = 0; listen(job->port_holder, 16) < 0 && pauses < 1000; pauses++)
        poll(NULL, 0, 10);
    job_signal(job, 0, 3, SIGSTOP);
    job_signal(job, 0, 0, SIGKILL);
    assert_int_equal(job_assert_failure(job, 0x70, PT_FAILED, "rank 0 on n1 died"), 4);
}

#define job_test(test) cmocka_unit_test_setup_teardown(test, job_create, job_destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_have_a_fixed_layout_and_may_come_in_pieces),
        job_test(ranks_exchange_values_though_rank_0_is_last),
        job_test(a_put_answers_those_who_wait_for_its_key_once),
        job_test(more_ranks_than_the_soft_limit_on_files),
        job_test(sizes_are_bounded_and_checked),
        job_test(one_rank_needs_no_network),
        job_test(files_and_signals_stay_the_programs),
        job_test(strangers_do_no_harm),
        job_test(the_same_bad_input_everywhere_is_one_message),
        job_test(waiting_calls_fail_once_on_failure_has_returned),
        job_test(ranks_that_wait_for_each_other_are_told),
        job_test(a_dead_rank_is_named_without_a_timeout),
        job_test(a_frozen_rank_is_named_and_stays_quiet_when_it_thaws),
        job_test(a_busy_or_suspended_job_is_not_a_frozen_one),
        job_test(absent_ranks_are_named_as_ranges),
        job_test(a_rank_claimed_twice_is_bad_input),
        job_test(worlds_that_differ_are_bad_input),
        job_test(a_taken_port_is_an_error),
        job_test(one_survivor_reports_that_rank_0_died),
        job_test(one_survivor_reports_that_rank_0_froze),
        job_test(one_rank_reports_that_rank_0_never_came),
        job_test(the_next_node_reports_that_the_first_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
