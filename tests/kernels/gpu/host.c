/* The cuda backend's host side, on the simulator: where its buffers and caches run out. */
#include "tests/kernels/gpu/fixture.h"

static void a_transfer_may_exceed_the_pinned_buffer(void **state)
{
    enum { COUNT = (5 << 20) + 3 };
    struct fixture *f = *state;
    struct pt_tensor x = allocate(f, PT_INT32, 1, COUNT);
    int32_t *host = test_malloc(pt_tensor_bytes(x));
    for (int32_t i = 0; i < COUNT; i++)
        host[i] = i;
    f->api->upload(f->device, x, host);
    memset(host, 0, pt_tensor_bytes(x));
    f->api->download(f->device, host, x);
    synchronize(f);

    int32_t right = 0;
    while (right < COUNT && host[right] == right)
        right++;
    assert_int_equal(right, COUNT);
    test_free(host);
    f->api->release(f->device, x.data);
}

static void a_download_may_go_to_pinned_memory(void **state)
{
    enum { COUNT = 5 << 20 };
    struct fixture *f = *state;
    struct pt_tensor x = allocate(f, PT_INT32, 1, COUNT);
    int32_t *host = NULL;
    assert_int_equal(
        f->api->allocate_host(f->device, pt_tensor_bytes(x) + 4, (void **)&host, &f->error), 0);
    f->api->upload(f->device, pt_cols(x, COUNT - 1, 1), &(int32_t){7});
    f->api->download(f->device, host + 1, x);
    synchronize(f);
    assert_int_equal(host[COUNT], 7);
    f->api->release_host(f->device, host);
    f->api->release(f->device, x.data);
    synchronize(f);
}

/* A staged upload would have read the memory at once, before the download filled it. */
static void an_upload_reads_pinned_memory_in_stream_order(void **state)
{
    struct fixture *f = *state;
    struct pt_tensor x = allocate(f, PT_FP32, 1, 1), y = allocate(f, PT_FP32, 1, 1);
    float *host = NULL, seen = 0;
    assert_int_equal(f->api->allocate_host(f->device, sizeof *host, (void **)&host, &f->error), 0);
    *host = 0;
    f->backend->compute->fill(f->device, x, 7);
    f->api->download(f->device, host, x);
    f->api->upload(f->device, y, host);
    f->api->download(f->device, &seen, y);
    synchronize(f);
    assert_int_equal((int)seen, 7);
    f->api->release_host(f->device, host);
    f->api->release(f->device, x.data);
    f->api->release(f->device, y.data);
}

static void many_small_transfers_keep_their_order(void **state)
{
    enum { COUNT = 2500 };
    struct fixture *f = *state;
    struct pt_tensor x = allocate(f, PT_INT32, 1, 1);
    int32_t seen[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        f->api->upload(f->device, x, &i);
        f->api->download(f->device, &seen[i], x);
    }
    synchronize(f);
    for (int32_t i = 0; i < COUNT; i++)
        assert_int_equal(seen[i], i);
    f->api->release(f->device, x.data);
}

/* More row counts than the cache holds, twice over. */
static void matmuls_outlast_the_cache_of_algorithms(void **state)
{
    enum { SHAPES = 2200 };
    struct fixture *f = *state;
    const struct pt_compute_api *compute = f->backend->compute;
    struct pt_tensor ones = allocate(f, PT_BF16, SHAPES, 8), out = allocate(f, PT_FP32, 8, 8);
    compute->fill(f->device, ones, 1);
    compute->fill(f->device, out, 0);
    for (int i = 0; i < 2 * SHAPES; i++) {
        struct pt_tensor x = pt_rows(ones, 0, 1 + i % SHAPES);
        compute->matmul(f->device,
                        &(struct pt_matmul){
                            .out = out, .a = x, .b = x, .transpose_a = true, .accumulate = true});
    }
    float sums[64];
    f->api->download(f->device, sums, out);
    synchronize(f);
    for (int i = 0; i < PT_COUNT(sums); i++)
        assert_int_equal((int)sums[i], SHAPES * (SHAPES + 1));
    f->api->release(f->device, ones.data);
    f->api->release(f->device, out.data);
}

static void running_out_of_memory_leaves_the_device_usable(void **state)
{
    struct fixture *f = *state;
    void *data = NULL;
    assert_int_equal(f->api->allocate(f->device, (int64_t)1 << 42, &data, &f->error), -1);
    assert_int_equal(f->error.status, PT_BAD_INPUT);
    assert_contains(f->error.message, "4096.00 GiB more are needed");

    struct pt_tensor x = allocate(f, PT_FP32, 1, 1);
    f->backend->compute->fill(f->device, x, 1);
    synchronize(f);
    f->api->release(f->device, x.data);
}

static void the_first_failure_sticks(void **state)
{
    struct fixture *f = *state;
    for (int size = 264; size <= 272; size += 8) {
        f->backend->compute->attention(f->device, &(struct pt_attention){.block.head_dim = size});
        assert_int_equal(f->api->synchronize(f->device, &f->error), -1);
        assert_contains(f->error.message, "up to 256, not 264");
    }
}

static void more_ranks_than_gpus_are_refused(void **state)
{
    struct fixture *f = *state;
    struct pt_device *device = NULL;
    assert_int_equal(f->api->open(&(struct pt_device_options){0, 3}, &device, &f->error), -1);
    assert_int_equal(f->error.status, PT_BAD_INPUT);
    assert_contains(f->error.message, "3 ranks on this node share 2 GPUs");
}

static void streams_get_many_queues_unless_the_user_chooses(void **state)
{
    const char *name = "CUDA_DEVICE_MAX_CONNECTIONS";
    setenv(name, "4", 1);
    reopen(*state);
    assert_string_equal(getenv(name), "4");
    unsetenv(name);
    reopen(*state);
    assert_string_equal(getenv(name), "32");
}

static void an_integer_tensor_is_not_taken_for_fp32(void **state)
{
    struct fixture *f = *state;
    struct pt_tensor x = allocate(f, PT_INT32, 1, 8);
    f->backend->compute->fill(f->device, x, 1);
    assert_int_equal(f->api->synchronize(f->device, &f->error), -1);
    assert_non_null(strstr(f->error.message, "no fill for a tensor of type int32"));
}

static void closing_ends_a_stuck_transfer_in_any_group(void **state)
{
    assert_int_equal(start_stuck_transfer(*state, join_alone(*state)).id, 1);
    reopen(*state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_transfer_may_exceed_the_pinned_buffer),
        device_test(a_download_may_go_to_pinned_memory),
        device_test(an_upload_reads_pinned_memory_in_stream_order),
        device_test(many_small_transfers_keep_their_order),
        device_test(matmuls_outlast_the_cache_of_algorithms),
        device_test(running_out_of_memory_leaves_the_device_usable),
        device_test(the_first_failure_sticks),
        device_test(more_ranks_than_gpus_are_refused),
        device_test(streams_get_many_queues_unless_the_user_chooses),
        device_test(an_integer_tensor_is_not_taken_for_fp32),
        device_test(closing_ends_a_stuck_transfer_in_any_group),
    };
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
