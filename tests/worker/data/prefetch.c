#include "tests/common/unit.h"

#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "worker/data/prefetch.h"

enum { BAD = 13, STUCK = 99 };

struct storage {
    int64_t buffer;
    int fills;
    bool signals_blocked;
    sem_t begun, unstuck, released;
};

static int fill(void *context, int64_t number, const atomic_bool *unwanted, struct pt_error *error)
{
    struct storage *storage = context;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    storage->signals_blocked = sigismember(&mask, SIGTERM) && sigismember(&mask, SIGUSR1);
    storage->fills++;
    sem_post(&storage->begun);
    if (number == STUCK)
        sem_wait(&storage->unstuck);
    storage->buffer = *unwanted ? -1 : number;
    return number == BAD ? pt_refuse(error, "a bad token") : 0;
}

static void release(void *context)
{
    sem_post(&((struct storage *)context)->released);
}

static struct pt_prefetcher *open_on(struct storage *storage)
{
    *storage = (struct storage){0};
    sem_init(&storage->begun, 0, 0);
    sem_init(&storage->unstuck, 0, 0);
    sem_init(&storage->released, 0, 0);
    struct pt_prefetcher *prefetcher;
    struct pt_error error;
    assert_int_equal(
        pt_prefetch_open((struct pt_prefetch_task){fill, release, storage}, &prefetcher, &error),
        0);
    return prefetcher;
}

static void what_was_asked_for_is_made_once_and_by_the_thread(void **state)
{
    (void)state;
    struct storage storage;
    struct pt_prefetcher *prefetcher = open_on(&storage);
    struct pt_error error;
    assert_int_equal(pt_prefetch_ask(prefetcher, 5, &error), 0);
    sem_wait(&storage.begun);
    assert_int_equal(pt_prefetch_get(prefetcher, 5, &error), 0);
    assert_true(storage.buffer == 5 && storage.fills == 1 && storage.signals_blocked);
    pt_prefetch_close(prefetcher);
    assert_int_equal(sem_trywait(&storage.released), 0);
}

static void any_item_may_follow_and_only_its_own_error_is_reported(void **state)
{
    (void)state;
    struct storage storage;
    struct pt_prefetcher *prefetcher = open_on(&storage);
    for (int i = 0; i < 2000; i++) {
        struct pt_error error = {0};
        int number = i / 2 * 7 % 20;
        assert_int_equal(pt_prefetch_get(prefetcher, number, &error), number == BAD ? -1 : 0);
        assert_string_equal(error.message, number == BAD ? "a bad token" : "");
        assert_int_equal(storage.buffer, number);
        assert_int_equal(pt_prefetch_ask(prefetcher, i % 3 ? BAD : (number + 7) % 20, &error), 0);
    }
    pt_prefetch_close(prefetcher);
    sem_wait(&storage.released);
}

static void closing_does_not_wait_for_a_stuck_read(void **state)
{
    (void)state;
    struct storage storage;
    struct pt_prefetcher *prefetcher = open_on(&storage);
    struct pt_error error;
    assert_int_equal(pt_prefetch_ask(prefetcher, STUCK, &error), 0);
    sem_wait(&storage.begun);
    pt_prefetch_close(prefetcher);
    assert_int_equal(sem_trywait(&storage.released), -1);
    sem_post(&storage.unstuck);
    sem_wait(&storage.released);
    assert_int_equal(storage.buffer, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_asked_for_is_made_once_and_by_the_thread),
        cmocka_unit_test(any_item_may_follow_and_only_its_own_error_is_reported),
        cmocka_unit_test(closing_does_not_wait_for_a_stuck_read),
    };
    alarm(120); /* a failure here is a hang */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
