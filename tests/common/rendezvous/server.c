/* A store with a standalone server. The ranks are threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/protocol.h"
#include "common/rendezvous/server.h"
#include "common/rendezvous/store.h"
#include "common/rendezvous/system.h"
#include "launcher/launch/exchange/absence.h"
#include "tests/common/unit.h"

#define LOOPBACK "127.0.0.1"
#define SECRET "open sesame"

enum { MAX_RANKS = 200, LARGEST_PART = 1 << 20, PATIENT = 60 };

struct job;

struct rank {
    struct job *job;
    pthread_t thread;
    int number;
    size_t part_size;
    bool succeeded;
};

struct job {
    struct pt_server *server;
    int world, timeout;
    struct rank ranks[MAX_RANKS];
    atomic_int reports;
    struct pt_error reported;
};

static void report(void *context, const struct pt_error *failure, struct pt_bytes roll)
{
    struct job *job = context;
    job->reported = *failure;
    if (roll.size)
        pt_absence_from_roll(roll, "n[0-3]", "2(x3),1", job->timeout, &job->reported);
    job->reports++;
}

static bool parts_are_right(const struct job *job, struct pt_bytes all)
{
    for (int number = 0; number < job->world; number++) {
        struct pt_bytes part;
        if (!pt_parts_take(&all, &part) || part.size != job->ranks[number].part_size)
            return false;
        for (size_t i = 0; i < part.size; i++)
            if (((const unsigned char *)part.data)[i] != number)
                return false;
    }
    return all.size == 0;
}

/* Two rounds, in which the even and then the odd ranks want the parts. */
static void *take_part(void *argument)
{
    struct rank *rank = argument;
    struct job *job = rank->job;
    char node[] = {'n', (char)('0' + rank->number / 2 % 10), '\0'};
    struct pt_store_options options = {.served_by = "the test",
                                       .address = LOOPBACK,
                                       .port = pt_server_port(job->server),
                                       .secret = SECRET,
                                       .node = node,
                                       .rank = rank->number,
                                       .world = job->world,
                                       .timeout = job->timeout,
                                       .report = report,
                                       .context = job};
    struct pt_store *store = NULL;
    struct pt_error error;
    void *part = malloc(rank->part_size + 1);
    bool good = part && pt_store_open(&options, &store, &error) == 0;
    for (int round = 0; good && round < 2; round++) {
        struct pt_bytes mine = {memset(part, rank->number, rank->part_size), rank->part_size}, all;
        bool wants = rank->number % 2 == round;
        good = pt_store_gather(store, mine, wants ? &all : NULL, &error) == 0 &&
               (!wants || parts_are_right(job, all));
    }
    rank->succeeded = pt_store_close(store) && good;
    free(part);
    return NULL;
}

/* Returns how many succeeded. Ranks below 32 that are in the set `absent` never come. */
static int run_ranks(struct job *job, uint32_t absent)
{
    int succeeded = 0;
    for (int number = 0; number < job->world; number++) {
        struct rank *rank = &job->ranks[number];
        rank->number = number;
        rank->job = number < 32 && absent >> number & 1 ? NULL : job;
        if (rank->job)
            assert_int_equal(pthread_create(&rank->thread, NULL, take_part, rank), 0);
    }
    for (struct rank *rank = job->ranks; rank < job->ranks + job->world; rank++) {
        if (rank->job)
            pthread_join(rank->thread, NULL);
        succeeded += rank->succeeded;
    }
    return succeeded;
}

static int open_server(void **state)
{
    struct job *job = *state = calloc(1, sizeof *job);
    struct pt_server_options options = {
        .address = LOOPBACK, .secret = SECRET, .largest_part = LARGEST_PART};
    struct pt_error error;
    return job ? pt_server_open(&options, &job->server, &error) : -1;
}

static int close_server(void **state)
{
    struct job *job = *state;
    pt_server_close(job->server);
    free(job);
    return 0;
}

static void many_ranks_gather_parts_of_any_size(void **state)
{
    struct job *job = *state;
    job->world = MAX_RANKS;
    job->timeout = PATIENT;
    for (int number = 0; number < MAX_RANKS; number++)
        job->ranks[number].part_size = (size_t)number;
    for (int i = 0; i < 3; i++) /* around the size at which a frame no longer fits an inbox */
        job->ranks[1 + i].part_size = PT_FRAME_MAX - PT_FRAME_HEADER - 1 + (size_t)i;
    assert_int_equal(run_ranks(job, 0), MAX_RANKS);
    assert_int_equal(job->reports, 0);
}

static void the_largest_part_passes(void **state)
{
    struct job *job = *state;
    job->world = 3;
    job->timeout = PATIENT;
    for (int number = 0; number < job->world; number++)
        job->ranks[number].part_size = LARGEST_PART;
    assert_int_equal(run_ranks(job, 0), 3);
}

static void a_larger_part_fails_the_job(void **state)
{
    struct job *job = *state;
    job->world = 3;
    job->timeout = PATIENT;
    job->ranks[2].part_size = LARGEST_PART + 1;
    assert_int_equal(run_ranks(job, 0), 0);
    assert_int_equal(job->reports, 1);
    assert_contains(job->reported.message, "task 2 on n1");
}

static void the_absent_are_named_once_with_their_nodes(void **state)
{
    struct job *job = *state;
    job->world = 7;
    job->timeout = 1;
    assert_int_equal(run_ranks(job, 1 << 0 | 1 << 1 | 1 << 6), 0);
    assert_int_equal(job->reports, 1);
    assert_contains(job->reported.message,
                    "3 of 7 tasks did not arrive within 1 s: tasks 0-1,6 on n[0,3];");
}

static void strangers_set_no_terms_and_get_no_room(void **state)
{
    struct job *job = *state;
    static const char large[PT_STORE_MAX_VALUE + 1];
    const struct pt_frame frames[] = {
        {.type = PT_FRAME_HELLO, .value = "open sesamE\0\0\0\1\0\0\0\1", .size = 19},
        {.type = PT_FRAME_HELLO, .value = SECRET "\177\0\0\0\0\0\0\1", .size = 19}, /* too many */
        {.type = PT_FRAME_HELLO, .value = large, .size = sizeof large},
        {.type = PT_FRAME_GATHER},
    };
    for (int i = 0; i < PT_COUNT(frames); i++) {
        struct pt_stopwatch watch = {0};
        struct pt_error error;
        int fd =
            pt_socket_connect(LOOPBACK, pt_server_port(job->server), &watch, INT64_MAX, &error);
        assert_true(fd >= 0);
        pt_frame_send(fd, &frames[i]);
        struct pt_inbox inbox = {0};
        struct pt_frame frame;
        enum pt_inbox_state receipt;
        while ((receipt = pt_frame_receive(fd, &inbox, &frame)) == PT_INBOX_PENDING)
            usleep(1000);
        assert_int_equal(receipt, PT_INBOX_CLOSED);
        close(fd);
    }
    job->world = 2;
    job->timeout = PATIENT;
    assert_int_equal(run_ranks(job, 0), 2);
}

static void a_full_range_of_ports_is_an_error(void **state)
{
    int taken = pt_server_port(((struct job *)*state)->server);
    struct pt_server_options options = {
        .address = LOOPBACK, .ports = {taken, taken}, .secret = SECRET};
    struct pt_server *server;
    struct pt_error error;
    assert_int_equal(pt_server_open(&options, &server, &error), -1);
    assert_contains(error.message, "is free");
}

static void ranges_are_checked_and_tried_in_full(void **state)
{
    (void)state;
    struct pt_ports ports;
    struct pt_error error;
    const char *const wrong[] = {"", "2000", "80-90", "3000-2000", "2000-65536", "2000-", "a-b"};
    for (int i = 0; i < PT_COUNT(wrong); i++)
        assert_int_equal(pt_ports_parse(wrong[i], &ports, &error), -1);
    assert_int_equal(pt_ports_parse("2000-2029", &ports, &error), 0);
    uint32_t tried = 0;
    for (int attempt = 0; attempt < pt_ports_count(ports); attempt++)
        tried |= 1U << (pt_ports_candidate(ports, attempt) - 2000);
    assert_int_equal(tried, (1U << 30) - 1);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, open_server, close_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SERVER(many_ranks_gather_parts_of_any_size),
        WITH_SERVER(the_largest_part_passes),
        WITH_SERVER(a_larger_part_fails_the_job),
        WITH_SERVER(the_absent_are_named_once_with_their_nodes),
        WITH_SERVER(strangers_set_no_terms_and_get_no_room),
        WITH_SERVER(a_full_range_of_ports_is_an_error),
        cmocka_unit_test(ranges_are_checked_and_tried_in_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
