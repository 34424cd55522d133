#include "tests/common/unit.h"

#include "kernels/trace/tracer.h"

/* A device that keeps the last call, and passes each on to `next`, if there is one. */
struct recorder {
    struct pt_observer observer;
    struct pt_call call;
    struct pt_plain_arguments plain;
    struct recorder *next;
};

static void record(struct pt_observer *observer, const struct pt_call *call)
{
    struct recorder *recorder = (struct recorder *)observer;
    recorder->call = *call;
    if (!strcmp(call->operation->name, "fill"))
        recorder->plain = *(const struct pt_plain_arguments *)call->arguments;
    if (recorder->next)
        pt_call_run(call, &pt_observer_api, (struct pt_device *)recorder->next);
}

static struct recorder last = {.observer = {record}};
static struct recorder first = {.observer = {record}, .next = &last};
static struct pt_device *const device = (struct pt_device *)&first;

static struct pt_tensor matrix(enum pt_dtype type, int64_t rows, int64_t cols)
{
    static char nowhere;
    return pt_tensor_at(&nowhere, type, rows, cols);
}

/* Of the call that the second recorder got, so running a call is tested too. */
static void assert_call(const char *name, const char *variant, int64_t flops, int64_t bytes)
{
    assert_string_equal(last.call.operation->name, name);
    assert_string_equal(last.call.variant ? last.call.variant : "", variant);
    assert_int_equal(last.call.flops, flops);
    assert_int_equal(last.call.bytes, bytes);
}

static void a_matmul_reads_its_output_only_to_accumulate(void **state)
{
    (void)state;
    struct pt_matmul op = {.out = matrix(PT_FP32, 3, 5),
                           .a = matrix(PT_BF16, 7, 3),
                           .b = matrix(PT_BF16, 7, 5),
                           .transpose_a = true};
    pt_observer_api.matmul(device, &op);
    assert_call("matmul", "TN", 210, 42 + 70 + 60);
    assert_memory_equal(last.call.shape, ((int64_t[]){3, 5, 7, 0}), 4 * sizeof(int64_t));
    op.accumulate = true;
    pt_observer_api.matmul(device, &op);
    assert_call("matmul", "TN+", 210, 42 + 70 + 120);
}

static void experts_without_tokens_move_no_weights(void **state)
{
    (void)state;
    struct pt_grouped_matmul op = {.x = matrix(PT_BF16, 5, 8),
                                   .y = matrix(PT_BF16, 5, 16),
                                   .weights = matrix(PT_BF16, 48, 8),
                                   .starts = matrix(PT_INT32, 1, 3),
                                   .rows = 2};
    pt_observer_api.grouped_matmul(device, &op);
    assert_call("grouped_matmul", "forward", 512, 32 + 64 + 512);
    op.rows = 5;
    pt_observer_api.grouped_matmul(device, &op);
    assert_call("grouped_matmul", "forward", 1280, 80 + 160 + 768);
}

static void attention_counts_only_visible_scores(void **state)
{
    (void)state;
    /* Two sequences of 8, of which 4 rows take part; two query heads of 16 share a key head. */
    struct pt_tensor q = matrix(PT_BF16, 16, 32), k = matrix(PT_BF16, 16, 16);
    struct pt_tensor lse = matrix(PT_FP32, 16, 2);
    struct pt_attention op = {
        .block = {q, k, k, 16, 16, .length = 8, .queries = {4, 4}, .keys = {0, 4},
                  .mask.offset = 4},
        .out = q,
        .lse = lse,
    };
    const int64_t per_score = 32, heads = 4, rows = 8; /* the heads and rows of both sequences */
    pt_observer_api.attention(device, &op);
    assert_call("attention", "full", heads * 16 * 2 * per_score, rows * (2 * 64 + 2 * 32 + 8));
    op.block.mask.window = 3; /* two scores for the first query, and one for the second */
    pt_observer_api.attention(device, &op);
    assert_call("attention", "window", heads * 3 * 2 * per_score, rows * (2 * 64 + 2 * 32 + 8));
    op.block.mask = (struct pt_attention_mask){0};
    pt_observer_api.attention(device, &op);
    assert_call("attention", "causal", heads * 10 * 2 * per_score, rows * (2 * 64 + 2 * 32 + 8));

    struct pt_attention_backward backward = {op.block, q, k, k, .out = q, .dout = q, .lse = lse};
    pt_observer_api.attention_backward(device, &backward);
    assert_call("attention_backward", "causal", heads * 10 * 5 * per_score,
                rows * (4 * 64 + 4 * 32 + 8));
}

static void adamw_moves_30_bytes_a_weight_or_28_in_fp32(void **state)
{
    (void)state;
    uint16_t rounded[10];
    struct pt_tensor x = matrix(PT_FP32, 1, 10);
    struct pt_adamw op = {.weights = x, .master = x, .gradient = x, .exp_avg = x, .exp_avg_sq = x};
    pt_observer_api.adamw(device, &op);
    assert_call("adamw", "", 0, 280);
    op.weights = pt_tensor_at(rounded, PT_BF16, 1, 10);
    pt_observer_api.adamw(device, &op);
    assert_call("adamw", "", 0, 300);
}

static void plain_arguments_are_passed_on(void **state)
{
    (void)state;
    pt_observer_api.fill(device, matrix(PT_BF16, 2, 8), 3);
    assert_call("fill", "", 0, 32);
    assert_true(last.plain.value == 3);
    pt_observer_api.copy(device, matrix(PT_BF16, 2, 8), matrix(PT_FP32, 2, 8));
    assert_call("copy", "convert", 0, 96);
    pt_observer_api.sum_rows(device, matrix(PT_FP32, 1, 8), matrix(PT_BF16, 2, 8));
    assert_call("sum_rows", "", 0, 96);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matmul_reads_its_output_only_to_accumulate),
        cmocka_unit_test(experts_without_tokens_move_no_weights),
        cmocka_unit_test(attention_counts_only_visible_scores),
        cmocka_unit_test(adamw_moves_30_bytes_a_weight_or_28_in_fp32),
        cmocka_unit_test(plain_arguments_are_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
