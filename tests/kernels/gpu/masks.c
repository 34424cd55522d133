/* Our attention kernels neither fetch nor multiply masked tiles, by the simulator's counts. */
#include <dlfcn.h>

#include "tests/gpusim/kernel/count.h"
#include "tests/kernels/gpu/fixture.h"

enum { SIZE = 64, TILE = 128, MOST_ROWS = 4 * TILE }; /* no block keeps more than TILE rows */
enum { FORWARD_MMAS, FORWARD_READS, BACKWARD_MMAS, BACKWARD_READS, COUNTS };

struct work {
    long counts[COUNTS];
};

static long counter(const struct fixture *f, const char *name)
{
    Dl_info module;
    assert_true(dladdr(f->backend, &module));
    void *handle = dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    const __typeof__(gpusim_mmas) *count = dlsym(handle, name);
    dlclose(handle);
    assert_non_null(count);
    return *count;
}

/* Adds `sign` times the counts of mma.sync and cp.async so far. */
static void add_counts(struct fixture *f, long counts[2], int sign)
{
    synchronize(f);
    counts[0] += sign * counter(f, "gpusim_mmas");
    counts[1] += sign * counter(f, "gpusim_async_reads");
}

static struct pt_tensor zeros(struct fixture *f, enum pt_dtype type, int rows, int cols)
{
    struct pt_tensor tensor = allocate(f, type, rows, cols);
    f->backend->compute->fill(f->device, tensor, 0);
    return tensor;
}

/* Of one head. */
static struct work work_of(struct fixture *f, int sequences, int length,
                           struct pt_attention_mask mask)
{
    const int rows = sequences * length;
    const struct pt_tensor x = zeros(f, PT_BF16, rows, SIZE), stats = zeros(f, PT_FP32, rows, 3);
    const struct pt_tensor results = allocate(f, PT_BF16, rows, (int64_t)3 * SIZE);
    const struct pt_attention_block block = {
        x, x, x, SIZE, SIZE, 1, length, {0, length}, {0, length}, .mask = mask,
    };
    const struct pt_attention forward = {
        .block = block, .out = pt_cols(results, 0, SIZE), .lse = pt_cols(stats, 0, 1)};
    const struct pt_attention_backward backward = {
        .block = block,
        .dq = pt_cols(results, 0, SIZE),
        .dk = pt_cols(results, SIZE, SIZE),
        .dv = pt_cols(results, (int64_t)2 * SIZE, SIZE),
        .out = x,
        .dout = x,
        .lse = pt_cols(stats, 1, 1),
        .delta = pt_cols(stats, 2, 1),
    };
    struct work work = {0};
    add_counts(f, &work.counts[FORWARD_MMAS], -1);
    f->backend->compute->attention(f->device, &forward);
    add_counts(f, &work.counts[FORWARD_MMAS], 1);
    add_counts(f, &work.counts[BACKWARD_MMAS], -1);
    f->backend->compute->attention_backward(f->device, &backward);
    add_counts(f, &work.counts[BACKWARD_MMAS], 1);
    f->api->release(f->device, x.data);
    f->api->release(f->device, stats.data);
    f->api->release(f->device, results.data);
    return work;
}

static struct pt_attention_mask documents_of(struct fixture *f, int length, int rows)
{
    int32_t positions[MOST_ROWS];
    for (int i = 0; i < rows; i++)
        positions[i] = i % length;
    struct pt_attention_mask mask = {.positions = allocate(f, PT_INT32, 1, rows),
                                     .documents = rows / length};
    f->api->upload(f->device, mask.positions, positions);
    return mask;
}

static void the_causal_mask_skips_the_tiles_above_the_diagonal(void **state)
{
    const struct work all =
        work_of(*state, 1, MOST_ROWS, (struct pt_attention_mask){.offset = MOST_ROWS});
    const struct work causal = work_of(*state, 1, MOST_ROWS, (struct pt_attention_mask){0});
    for (int i = 0; i < COUNTS; i++)
        assert_in_range(causal.counts[i], all.counts[i] / 2, all.counts[i] * 7 / 10);
}

static void documents_cost_what_they_would_as_sequences(void **state)
{
    struct fixture *f = *state;
    const struct pt_attention_mask mask = documents_of(f, TILE, 3 * TILE);
    const struct work packed = work_of(f, 1, 3 * TILE, mask);
    const struct work apart = work_of(f, 3, TILE, (struct pt_attention_mask){0});
    for (int i = 0; i < COUNTS; i++)
        assert_int_equal(packed.counts[i], apart.counts[i]);
    f->api->release(f->device, mask.positions.data);
}

/* Here the block fetches every tile for one warp or another. */
static void a_warp_skips_the_other_documents_of_its_block(void **state)
{
    struct fixture *f = *state;
    const struct pt_attention_mask mask = documents_of(f, TILE / 2, TILE);
    const struct work packed = work_of(f, 1, TILE, mask);
    const struct work apart = work_of(f, 2, TILE / 2, (struct pt_attention_mask){0});
    assert_int_equal(packed.counts[FORWARD_MMAS], apart.counts[FORWARD_MMAS]);
    assert_int_equal(packed.counts[BACKWARD_MMAS], apart.counts[BACKWARD_MMAS]);
    f->api->release(f->device, mask.positions.data);
}

static void under_a_window_each_further_tile_costs_the_same(void **state)
{
    struct work work[3];
    for (int i = 0; i < PT_COUNT(work); i++)
        work[i] = work_of(*state, 1, (2 + i) * TILE, (struct pt_attention_mask){.window = 50});
    for (int i = 0; i < COUNTS; i++)
        assert_int_equal(work[2].counts[i] - work[1].counts[i],
                         work[1].counts[i] - work[0].counts[i]);
}

static void a_block_behind_the_window_costs_nothing(void **state)
{
    const struct work work =
        work_of(*state, 1, TILE, (struct pt_attention_mask){.offset = 2 * TILE, .window = TILE});
    for (int i = 0; i < COUNTS; i++)
        assert_int_equal(work.counts[i], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(the_causal_mask_skips_the_tiles_above_the_diagonal),
        device_test(documents_cost_what_they_would_as_sequences),
        device_test(a_warp_skips_the_other_documents_of_its_block),
        device_test(under_a_window_each_further_tile_costs_the_same),
        device_test(a_block_behind_the_window_costs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
