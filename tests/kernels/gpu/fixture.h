/* An open device of the cuda backend, on the simulator. */
#ifndef PENTAD_TESTS_KERNELS_GPU_FIXTURE_H
#define PENTAD_TESTS_KERNELS_GPU_FIXTURE_H

#include <stdlib.h>

#include "common/arithmetic.h"
#include "kernels/backend.h"
#include "tests/common/unit.h"

struct fixture {
    const struct pt_backend *backend;
    const struct pt_device_api *api;
    struct pt_device *device;
    struct pt_error error;
};

static inline int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f || pt_backend_load("cuda-sim", &f->backend, &f->error))
        return -1;
    f->api = f->backend->device;
    return f->api->open(&(struct pt_device_options){.local_size = 1}, &f->device, &f->error);
}

static inline int tear_down(void **state)
{
    struct fixture *f = *state;
    f->api->close(f->device);
    free(f);
    return 0;
}

static inline struct pt_tensor allocate(struct fixture *f, enum pt_dtype type, int64_t rows,
                                        int64_t cols)
{
    struct pt_tensor tensor = pt_tensor_at(NULL, type, rows, cols);
    assert_int_equal(f->api->allocate(f->device, pt_tensor_bytes(tensor), &tensor.data, &f->error),
                     0);
    return tensor;
}

static inline void synchronize(struct fixture *f)
{
    if (f->api->synchronize(f->device, &f->error))
        fail_msg("%s", f->error.message);
}

static inline int keep_nothing(void *store, const char *key, const void *value, size_t size,
                               struct pt_error *error)
{
    (void)store, (void)key, (void)value, (void)size, (void)error;
    return 0;
}

/* One process stands in for a job here. Returns a group of one, joined between two others. */
static inline struct pt_communicator *join_alone(struct fixture *f)
{
    static const struct pt_rendezvous rendezvous = {.world = 1, .put = keep_nothing};
    const struct pt_collective_api *network = f->backend->collective;
    const struct pt_membership alone = {.name = "alone", .ranks = (int[]){0}, .size = 1};
    struct pt_communicator *groups[3];
    assert_int_equal(network->connect(f->device, &rendezvous, &f->error), 0);
    for (int i = 0; i < PT_COUNT(groups); i++)
        assert_int_equal(network->join(f->device, &alone, &groups[i], &f->error), 0);
    return groups[1];
}

/*
 * Waits for a message from itself. If the host waited for that, the deadlock would fail the
 * simulated GPU for good.
 */
static inline struct pt_event start_stuck_transfer(struct fixture *f, struct pt_communicator *alone)
{
    const struct pt_message never_sent = {.tensor = allocate(f, PT_FP32, 1, 1)};
    return f->backend->collective->exchange(alone, PT_STREAM_PIPELINE, &never_sent, 1);
}

/* Fails after a deadlock. */
static inline void reopen(struct fixture *f)
{
    f->api->close(f->device);
    f->device = NULL;
    assert_int_equal(
        f->api->open(&(struct pt_device_options){.local_size = 1}, &f->device, &f->error), 0);
}

#define device_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#endif
