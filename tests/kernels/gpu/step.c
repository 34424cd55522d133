/* What a training step relies on in the cuda backend, beyond each operation's result. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include "tests/gpusim/blas/count.h"
#include "tests/kernels/gpu/fixture.h"

static long algorithms_chosen(const struct fixture *f)
{
    Dl_info module;
    assert_true(dladdr(f->backend, &module));
    void *handle = dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    const __typeof__(gpusim_algorithms_chosen) *count = dlsym(handle, "gpusim_algorithms_chosen");
    dlclose(handle);
    assert_non_null(count);
    return *count;
}

/* bf16 of both signs, between 2^-3 and 2, so that their sums depend on the order. */
static struct pt_tensor noise(struct fixture *f, int64_t rows, int64_t cols)
{
    struct pt_tensor tensor = allocate(f, PT_BF16, rows, cols);
    uint16_t *host = test_malloc(pt_tensor_bytes(tensor));
    for (int64_t i = 0; i < rows * cols; i++)
        host[i] = 0x3e00 | (pt_mix64(i + rows) & 0x81ff);
    f->api->upload(f->device, tensor, host);
    test_free(host);
    return tensor;
}

/* Two experts of 8 x 128, and tensors with room for their rows. */
static struct pt_grouped_matmul experts(struct fixture *f, int64_t rows)
{
    return (struct pt_grouped_matmul){.x = noise(f, rows, 128),
                                      .y = noise(f, rows, 8),
                                      .weights = noise(f, 16, 128),
                                      .starts = allocate(f, PT_INT32, 1, 3)};
}

static void run_experts(struct fixture *f, struct pt_grouped_matmul op, int first, int second)
{
    f->api->upload(f->device, op.starts, (int32_t[]){0, first, first + second});
    op.ends = pt_cols(op.starts, 1, 2);
    op.starts.cols = 2;
    op.rows = first + second;
    f->backend->compute->grouped_matmul(f->device, &op);
}

static void groups_of_any_size_need_no_algorithm(void **state)
{
    struct fixture *f = *state;
    const struct pt_grouped_matmul op = experts(f, 4096);
    const long before = algorithms_chosen(f);
    run_experts(f, op, 3, 130);
    run_experts(f, op, 1040, 2048);
    synchronize(f);
    assert_int_equal(algorithms_chosen(f), before);
}

static void a_matmul_chooses_its_algorithm_once(void **state)
{
    struct fixture *f = *state;
    const struct pt_matmul op = {.out = noise(f, 8, 8), .a = noise(f, 8, 8), .b = noise(f, 8, 8)};
    const long before = algorithms_chosen(f);
    for (int step = 0; step < 3; step++) {
        f->backend->compute->matmul(f->device, &op);
        synchronize(f);
    }
    assert_int_equal(algorithms_chosen(f), before + 1);
}

/* The compute stream is stuck, so a call that waited for it would be a deadlock. */
static void the_host_queues_a_batch_and_its_matmuls_without_waiting(void **state)
{
    struct fixture *f = *state;
    const struct pt_grouped_matmul op = experts(f, 2048);
    const struct pt_tensor batch = allocate(f, PT_INT32, 3, 524288);
    void *host = test_calloc(1, pt_tensor_bytes(batch));
    const struct pt_tensor weights = allocate(f, PT_FP32, 5, 1 << 20); /* more than is staged */
    void *snapshot = NULL;
    assert_int_equal(
        f->api->allocate_host(f->device, pt_tensor_bytes(weights), &snapshot, &f->error), 0);
    f->backend->collective->wait(f->device, start_stuck_transfer(f, join_alone(f)));

    f->api->upload(f->device, batch, host);
    run_experts(f, op, 1000, 1048);
    run_experts(f, op, 1, 2);
    f->api->download(f->device, host, pt_cols(pt_rows(batch, 0, 1), 0, 1));
    f->api->download(f->device, snapshot, weights);
    reopen(f);
    test_free(host);
}

/* A deep stage starts all of its gathers at once. Here a stuck transfer comes in their midst. */
static void a_wait_covers_its_own_transfer_and_no_later_one(void **state)
{
    enum { GATHERS = 400, EARLY = 5 };
    struct fixture *f = *state;
    const struct pt_collective_api *network = f->backend->collective;
    struct pt_communicator *alone = join_alone(f);
    const struct pt_tensor part = allocate(f, PT_FP32, 1, 1);
    const struct pt_tensor all = allocate(f, PT_FP32, (int64_t)2 * GATHERS, 1);
    struct pt_event events[2 * GATHERS];
    f->backend->compute->fill(f->device, part, 7);
    for (int i = 0; i < PT_COUNT(events); i++) {
        if (i == GATHERS)
            start_stuck_transfer(f, alone);
        events[i] = network->all_gather(alone, PT_STREAM_PIPELINE, pt_rows(all, i, 1), part);
        if (i == EARLY)
            network->wait(f->device, events[i]);
    }
    for (int i = 0; i < GATHERS; i++) {
        float arrived = 0;
        network->wait(f->device, events[i]);
        f->api->download(f->device, &arrived, pt_rows(all, i, 1));
        synchronize(f);
        assert_true(arrived == 7);
    }
    reopen(f);
}

/* The compute stream is stuck behind another transfer, so waiting for it would be a deadlock. */
static void a_fetch_waits_for_its_own_stream_alone(void **state)
{
    struct fixture *f = *state;
    const struct pt_collective_api *network = f->backend->collective;
    struct pt_communicator *alone = join_alone(f);
    const struct pt_tensor part = allocate(f, PT_FP32, 1, 1), all = allocate(f, PT_FP32, 1, 1);
    void *host = NULL;
    assert_int_equal(f->api->allocate_host(f->device, sizeof(float), &host, &f->error), 0);
    f->backend->compute->fill(f->device, part, 7);
    network->all_gather(alone, PT_STREAM_EXPERT, all, part);
    network->wait(f->device, start_stuck_transfer(f, alone));
    assert_int_equal(network->fetch(f->device, PT_STREAM_EXPERT, host, all, &f->error), 0);
    assert_true(*(float *)host == 7);
    reopen(f);
}

/* The simulator runs the blocks, warps and lanes of every launch in another order. */
static void sums_over_several_blocks_repeat_bit_for_bit(void **state)
{
    enum { ROWS = 70, HEADS = 4, SIZE = 64, WIDTH = HEADS * SIZE, SUMS = 4 * SIZE + WIDTH };
    struct fixture *f = *state;
    const struct pt_compute_api *compute = f->backend->compute;
    const struct pt_tensor q = noise(f, ROWS, WIDTH), k = noise(f, ROWS, SIZE);
    const struct pt_tensor sums = allocate(f, PT_FP32, ROWS, SUMS), x = noise(f, ROWS, WIDTH);
    const struct pt_tensor ones = allocate(f, PT_FP32, ROWS, SIZE);
    const struct pt_attention_backward attention = {
        .block = {q, k, k, SIZE, SIZE, 0.125F, ROWS, {0, ROWS}, .keys = {0, ROWS}},
        .dk = pt_cols(sums, 0, SIZE),
        .dv = pt_cols(sums, SIZE, SIZE),
        .dq = pt_cols(sums, SUMS - WIDTH, WIDTH),
        .out = q,
        .dout = q,
        .lse = pt_cols(ones, 0, HEADS),
        .delta = allocate(f, PT_FP32, ROWS, HEADS),
        .accumulate = true,
    };
    const struct pt_qk_norm_backward norm = {
        {.x = x, .table = ones, .saved = q, .weight = pt_rows(k, 0, 1)},
        pt_rows(pt_cols(sums, (int64_t)2 * SIZE, SIZE), 0, 1),
    };
    const struct pt_grouped_matmul matmuls = {
        .pass = PT_GROUPED_WEIGHTS,
        .x = k,
        .y = pt_cols(q, 0, 32),
        .weights = pt_rows(pt_cols(sums, (int64_t)3 * SIZE, SIZE), 0, 64),
        .starts = allocate(f, PT_INT32, 1, 3),
    };
    static float results[2][ROWS * SUMS];
    compute->fill(f->device, ones, 1);
    for (int i = 0; i < 2; i++) {
        compute->fill(f->device, sums, 0);
        compute->copy(f->device, x, q);
        compute->attention_backward(f->device, &attention);
        compute->qk_norm_backward(f->device, &norm);
        run_experts(f, matmuls, 3, ROWS - 3);
        f->api->download(f->device, results[i], sums);
    }
    synchronize(f);
    for (int col = 0; col < SUMS; col += SIZE)
        assert_true(results[0][col] < 0 || results[0][col] > 0);
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

/* Even if it has a graph for the same block without dropout. */
static void cudnn_leaves_dropout_to_our_kernels(void **state)
{
    enum { ROWS = 32, SIZE = 64 };
    struct fixture *f = *state;
    const struct pt_library_api *library = f->backend->library;
    const struct pt_library_request request = {.most_workspace = INT64_MAX};
    const struct pt_tensor x = noise(f, ROWS, SIZE);
    struct pt_attention op = {
        .block = {x, x, x, SIZE, SIZE, 0.125F, ROWS, {0, ROWS}, .keys = {0, ROWS}},
        .out = allocate(f, PT_BF16, ROWS, SIZE),
        .lse = allocate(f, PT_FP32, ROWS, 1),
    };
    struct pt_library_choice choice;
    library->prepare_attention(f->device, &op, &request, &choice);
    if (choice.verdict)
        skip(); /* built without cuDNN */
    const struct pt_tensor workspace = allocate(f, PT_FP32, 1, choice.workspace);

    op.block.dropout.probability = 0.5F;
    const struct pt_attention_backward backward = {op.block, x, x, x, .out = x, x, op.lse, op.lse};
    uint16_t results[2][ROWS * SIZE];
    for (int i = 0; i < 2; i++) {
        if (i)
            library->prepare_attention_backward(f->device, &backward, &request, &choice);
        else
            library->prepare_attention(f->device, &op, &request, &choice);
        assert_int_equal(choice.verdict, PT_LIBRARY_UNSUPPORTED);
        assert_contains(choice.reason, "has no mask for dropout");
        f->backend->compute->attention(f->device, &op);
        f->api->download(f->device, results[i], op.out);
        op.block.workspace = workspace;
    }
    synchronize(f);
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

/* This program is the profiler too. NVTX gives its callbacks no context. */
static char profile[64];

static int record_begin(const nvtxEventAttributes_t *range)
{
    size_t used = strlen(profile);
    snprintf(profile + used, sizeof profile - used,
             range->payloadType == NVTX_PAYLOAD_TYPE_INT64 ? "(%s %d" : "(%s", range->message.ascii,
             (int)range->payload.llValue);
    return 0;
}

static int record_end(void)
{
    profile[strlen(profile)] = ')';
    return 0;
}

#pragma GCC visibility push(default)
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table);
#pragma GCC visibility pop

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table)
{
    const NvtxExportTableCallbacks *callbacks = find_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable slots = NULL;
    unsigned count = 0;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &slots, &count))
        return 0;
    *slots[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)record_begin;
    *slots[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)record_end;
    return 1;
}

static void ranges_reach_a_profiler(void **state)
{
    struct fixture *f = *state;
    f->api->begin_range(f->device, "step", -1);
    f->api->begin_range(f->device, "layer", 0);
    f->api->end_range(f->device);
    f->api->end_range(f->device);
    assert_string_equal(profile, "(step(layer 0))");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(groups_of_any_size_need_no_algorithm),
        device_test(a_matmul_chooses_its_algorithm_once),
        device_test(sums_over_several_blocks_repeat_bit_for_bit),
        device_test(cudnn_leaves_dropout_to_our_kernels),
        device_test(ranges_reach_a_profiler),
        device_test(a_wait_covers_its_own_transfer_and_no_later_one),
        device_test(a_fetch_waits_for_its_own_stream_alone),
        device_test(the_host_queues_a_batch_and_its_matmuls_without_waiting),
    };
    setenv("NVTX_INJECTION64_PATH", "", 1); /* to dlopen(), the program itself */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
