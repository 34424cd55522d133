/* Runs a job of real processes around a store on loopback, and records how each rank ended. */
#ifndef PENTAD_TESTS_COMMON_RENDEZVOUS_STORE_JOB_H
#define PENTAD_TESTS_COMMON_RENDEZVOUS_STORE_JOB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/rendezvous/store.h"

enum { JOB_MAX_RANKS = 200, JOB_RANKS_PER_NODE = 4 };

struct rank {
    struct pt_store_options options; /* a test may change these before it starts the rank */
    char node[16];
    pid_t pid;
    int exit_status; /* or minus the signal that killed it */

    /* What on_failure saw. */
    int failures;
    int order; /* 0 for the first of the job's calls to finish */
    bool reported;
    struct pt_error failure;
};

/* Lives in memory that all the processes share. */
struct job {
    int world;
    int port, port_holder;   /* a bound socket keeps other programs off the port */
    bool failure_returns;    /* on_failure returns, rather than exit */
    atomic_int opened;       /* ranks past pt_store_open() */
    atomic_int failures;     /* calls of on_failure */
    atomic_int counter, cue; /* for the tests */
    struct rank ranks[JOB_MAX_RANKS];
};

/* What a rank does between opening and closing the store. */
typedef void job_body(struct job *job, int rank, struct pt_store *store);

/* For use in a body, where cmocka's assertions cannot reach the test. */
#define require(condition) job_require((condition), #condition, __LINE__)
void job_require(bool holds, const char *condition, int line);

/* cmocka fixtures: the state is a job, whose processes the second one ends. */
int job_create(void **state);
int job_destroy(void **state);

void job_plan(struct job *job, int world, int timeout);
void job_start_rank(struct job *job, int rank, job_body *body);
void job_start(struct job *job, job_body *body);
void job_signal(const struct job *job, int first, int last, int signal);
void job_wait(struct job *job, int first, int last);

/* Waits for a counter to reach this value. */
void job_await(const atomic_int *counter, int value);

/* Connects to the job's port as an outsider, once it listens. */
int job_call(const struct job *job);

/* Waits for all ranks, which must succeed. */
void job_assert_success(struct job *job);

/*
 * Waits for the ranks in the mask. All must have exited on one failure, of this status and with
 * this text in it, which one of them reported before the others acted. Returns that rank.
 */
int job_assert_failure(struct job *job, unsigned mask, enum pt_status status, const char *text);

#endif
