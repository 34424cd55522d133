/* One rank of a scenario in mpi.bats: `ranks SCENARIO RANK WORLD`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "worker/tools/selftest/selftest.h"

struct rank {
    struct pt_self_test self;
    const struct pt_collective_api *api;
    struct pt_communicator *first, *second; /* both of the whole world */
};

static void report(const char *operation, int cases, double worst, bool passed)
{
    printf("%s: %d cases, worst %g, %s\n", operation, cases, worst, passed ? "passed" : "failed");
}

static int self_test(struct rank *rank, struct pt_error *error)
{
    return pt_self_test_run(&rank->self, error);
}

static int synchronize(struct rank *rank, struct pt_error *error)
{
    return rank->self.backend->device->synchronize(rank->self.device, error);
}

static int expect_multiples(const int32_t *x, int64_t count, int factor, struct pt_error *error)
{
    for (int64_t i = 0; i < count; i++)
        if (x[i] != factor * i)
            return pt_fail(error, "element %d is %d, not %d times that", (int)i, x[i], factor);
    return 0;
}

/* Every operation on tensors of several rounds, one after another with no wait between. */
static int pieces(struct rank *rank, struct pt_error *error)
{
    int64_t size = (1 << 20) + 5, count = 2 * size;
    int32_t *x = malloc(2 * (size_t)count * sizeof *x);
    if (!x)
        return pt_out_of_memory(error);
    for (int32_t i = 0; i < count; i++)
        x[i] = i * (rank->self.rank + 1);
    struct pt_tensor whole = pt_tensor_at(x, PT_INT32, 2, size);
    struct pt_tensor part = pt_rows(whole, rank->self.rank, 1);
    struct pt_message swap[] = {{whole, !rank->self.rank, true},
                                {pt_rows(whole, 2, 2), !rank->self.rank, false}};
    rank->api->reduce_scatter(rank->first, PT_STREAM_DATA, part, whole);
    rank->api->all_gather(rank->first, PT_STREAM_DATA, whole, part);
    /* Neither length divides by the ranks. */
    rank->api->all_reduce(rank->first, PT_STREAM_DATA, pt_tensor_at(x, PT_INT32, 1, 1));
    rank->api->all_reduce(rank->first, PT_STREAM_DATA, pt_tensor_at(x + 1, PT_INT32, 1, count - 1));
    rank->api->wait(rank->self.device, rank->api->exchange(rank->first, PT_STREAM_DATA, swap, 2));
    int result = synchronize(rank, error) || expect_multiples(x + count, count, 6, error);
    free(x);
    return result;
}

/* Rank 1 sends only after an all-reduce that rank 0 enters only after asking to receive. */
static int overlap(struct rank *rank, struct pt_error *error)
{
    enum { COUNT = 3000 };
    static struct pt_message messages[COUNT];
    int32_t x[COUNT], token = 0;
    bool sender = rank->self.rank == 1;
    for (int i = 0; i < COUNT; i++) {
        x[i] = sender ? i : -1;
        messages[i] = (struct pt_message){pt_tensor_at(&x[i], PT_INT32, 1, 1), !sender, sender};
    }
    struct pt_event event = {0};
    if (!sender)
        event = rank->api->exchange(rank->first, PT_STREAM_PIPELINE, messages, COUNT);
    rank->api->all_reduce(rank->second, PT_STREAM_COMPUTE, pt_tensor_at(&token, PT_INT32, 1, 1));
    if (sender)
        event = rank->api->exchange(rank->first, PT_STREAM_PIPELINE, messages, COUNT);
    rank->api->wait(rank->self.device, (struct pt_event){0});
    rank->api->wait(rank->self.device, event);
    rank->api->wait(rank->self.device, event);
    return synchronize(rank, error) || expect_multiples(x, COUNT, 1, error);
}

/*
 * Rank 0 queues a long chain, each link of which needs the one before, while rank 1 is held in an
 * all-reduce that rank 0 enters last. A link receives a number, gathers it out of place, and sums.
 */
static int queue(struct rank *rank, struct pt_error *error)
{
    enum { LINKS = 700 };
    int32_t numbers[LINKS], pairs[LINKS][2] = {0}, token = 0;
    struct pt_tensor gate = pt_tensor_at(&token, PT_INT32, 1, 1);
    struct pt_event events[LINKS];
    bool sender = rank->self.rank == 1;
    if (sender)
        rank->api->all_reduce(rank->second, PT_STREAM_COMPUTE, gate);
    for (int i = 0; i < LINKS; i++) {
        numbers[i] = sender ? i : -1;
        struct pt_message message = {pt_tensor_at(&numbers[i], PT_INT32, 1, 1), !sender, sender};
        struct pt_tensor pair = pt_tensor_at(pairs[i], PT_INT32, 1, 2);
        rank->api->exchange(rank->first, PT_STREAM_PIPELINE, &message, 1);
        rank->api->all_gather(rank->first, PT_STREAM_PIPELINE, pair, message.tensor);
        events[i] = rank->api->all_reduce(rank->first, PT_STREAM_PIPELINE, pair);
    }
    if (!sender)
        rank->api->all_reduce(rank->second, PT_STREAM_COMPUTE, gate);
    for (int i = 0; i < LINKS; i++) {
        rank->api->wait(rank->self.device, events[i]);
        numbers[i] = pairs[i][0] + pairs[i][1];
    }
    return synchronize(rank, error) || expect_multiples(numbers, LINKS, 4, error);
}

static int mismatch(struct rank *rank, struct pt_error *error)
{
    float x[2] = {0};
    bool sender = rank->self.rank == 1;
    struct pt_message message = {pt_tensor_at(x, PT_FP32, 1, sender ? 2 : 1), !sender, sender};
    rank->api->exchange(rank->first, PT_STREAM_COMPUTE, &message, 1);
    if (!sender) /* would hang, if the failure had not made it a no-op */
        rank->api->all_reduce(rank->first, PT_STREAM_COMPUTE, message.tensor);
    return synchronize(rank, error);
}

static const struct scenario {
    const char *name;
    int (*run)(struct rank *, struct pt_error *);
} scenarios[] = {
    {"self-test", self_test}, {"pieces", pieces},     {"overlap", overlap},
    {"queue", queue},         {"mismatch", mismatch},
};

static int play(const struct scenario *scenario, int number, int world, struct pt_error *error)
{
    static const int ranks[] = {0, 1, 2, 3, 4, 5, 6, 7};
    struct rank rank = {.self = {.rank = number, .world = world, .report = report}};
    struct pt_rendezvous rendezvous = {.rank = number, .world = world};
    if (pt_backend_load("cpu", &rank.self.backend, error) ||
        rank.self.backend->device->open(&(struct pt_device_options){number, world},
                                        &rank.self.device, error))
        return -1;
    struct pt_device *device = rank.self.device;
    rank.api = rank.self.backend->collective;
    if (rank.api->connect(device, &rendezvous, error) ||
        rank.api->join(
            device,
            &(struct pt_membership){"first", ranks, world, number, PT_USAGE_ALL_TO_ALL, NULL},
            &rank.first, error) ||
        rank.api->join(
            device,
            &(struct pt_membership){"second", ranks, world, number, PT_USAGE_ALL_TO_ALL, NULL},
            &rank.second, error) ||
        scenario->run(&rank, error))
        return -1;
    rank.api->disconnect(device);
    rank.self.backend->device->close(device);
    return 0;
}

int main(int argc, char **argv)
{
    struct pt_error error = {PT_BAD_INPUT, "usage: cpu-ranks SCENARIO RANK WORLD"};
    int64_t rank, world;
    if (argc == 4 && pt_parse_integer(argv[3], 2, 8, &world) &&
        pt_parse_integer(argv[2], 0, world - 1, &rank))
        for (int i = 0; i < PT_COUNT(scenarios); i++)
            if (!strcmp(argv[1], scenarios[i].name) &&
                play(&scenarios[i], (int)rank, (int)world, &error) == 0)
                return 0;
    fprintf(stderr, "%s\n", error.message);
    return (int)error.status;
}
