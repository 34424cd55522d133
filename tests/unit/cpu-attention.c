/* The cpu back end's tiled attention against the plain formula and its finite differences. */
#include "tests/unit/matrix.h"

static double attention_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_attention_block *block = operation;
    int64_t size = block->head_size, start = r - r % block->length;
    int64_t head = c / size * size, key_head = c / size / (block->q.cols / block->k.cols) * size;
    double sum = 0, weighted = 0;
    for (int64_t key = start; key <= r; key++) {
        double score = 0;
        for (int64_t i = 0; i < size; i++)
            score += (double)AT(block->q, r, head + i) * AT(block->k, key, key_head + i);
        double weight = exp(score / sqrt((double)size));
        sum += weight;
        weighted += weight * AT(block->v, key, key_head + c % size);
    }
    return weighted / sum;
}

/* A causal forward and backward pass over whole sequences. */
static struct pt_attention_backward attend(int64_t sequences, int length, int64_t heads,
                                           int64_t kv_heads, int size, struct pt_tensor *out)
{
    int64_t rows = sequences * length;
    struct pt_attention_backward op = {
        .block = {.q = scaled(matrix(rows, heads * size), 4),
                  .k = matrix(rows, kv_heads * size),
                  .v = matrix(rows, kv_heads * size),
                  .head_size = size,
                  .value_size = size,
                  .scale = 1 / sqrtf((float)size),
                  .length = length,
                  .queries = {0, length},
                  .keys = {0, length}},
        .dq = matrix(rows, heads * size),
        .dk = matrix(rows, kv_heads * size),
        .dv = matrix(rows, kv_heads * size),
        .out = matrix(rows, heads * size),
        .dout = matrix(rows, heads * size),
        .lse = matrix(rows, heads),
        .delta = matrix(rows, heads),
    };
    *out = op.out;
    cpu->attention(device, &(struct pt_attention){op.block, *out, op.lse, false});
    cpu->attention_backward(device, &op);
    return op;
}

static void attention_and_its_gradients(void **state)
{
    (void)state;
    /* A head of 61 takes two vectors, one and a remainder, whatever their width. */
    static const int shapes[][5] = {
        {2, 1, 1, 1, 3}, {2, 19, 6, 2, 3}, {1, 270, 1, 1, 3}, {1, 13, 1, 1, 61}};
    for (int i = 0; i < PT_COUNT(shapes); i++) {
        struct pt_tensor out;
        struct pt_attention_backward op =
            attend(shapes[i][0], shapes[i][1], shapes[i][2], shapes[i][3], shapes[i][4], &out);
        struct loss loss = {attention_formula, &op.block, op.dout};
        assert_formula(out, attention_formula, &op.block, 2e-6);
        assert_gradient(op.dq, op.block.q, &loss);
        assert_gradient(op.dk, op.block.k, &loss);
        assert_gradient(op.dv, op.block.v, &loss);
    }
}

static void blocks_add_up_to_the_whole_attention(void **state)
{
    (void)state;
    static const struct pt_row_range early = {0, 290}, late = {290, 70};
    const struct pt_row_range blocks[][2] = {{late, late}, {early, early}, {late, early}};
    struct pt_tensor out;
    struct pt_attention_backward whole = attend(2, 360, 4, 2, 3, &out), back = whole;
    struct pt_attention forward = {whole.block, zeros(720, 12), dense(720, 4), true};
    cpu->fill(device, forward.lse, -INFINITY);
    back.dq = zeros(720, 12);
    back.dk = zeros(720, 6);
    back.dv = zeros(720, 6);
    back.accumulate = true;
    for (int i = 0; i < PT_COUNT(blocks); i++) {
        back.block.queries = blocks[i][0];
        back.block.keys = blocks[i][1];
        back.block.mask.offset = blocks[i][0].first - blocks[i][1].first;
        forward.block = back.block;
        cpu->attention(device, &forward);
        cpu->attention_backward(device, &back);
    }
    assert_same(forward.out, out, 2e-6);
    assert_same(forward.lse, whole.lse, 2e-6);
    assert_same(back.dq, whole.dq, 1e-5);
    assert_same(back.dk, whole.dk, 1e-5);
    assert_same(back.dv, whole.dv, 1e-5);
}

/* With one key head, several threads take the two-pass route and one thread does not. */
static void attention_does_not_depend_on_the_threads(void **state)
{
    (void)state;
    struct pt_tensor out;
    struct pt_attention_backward shared = attend(1, 600, 2, 1, 3, &out), alone = shared;
    alone.dq = matrix(600, 6);
    alone.dk = matrix(600, 3);
    alone.dv = matrix(600, 3);
    struct pt_device *single = open_cpu("1");
    cpu->attention_backward(single, &alone);
    load_cpu()->device->close(single);
    assert_same(alone.dq, shared.dq, 0);
    assert_same(alone.dk, shared.dk, 0);
    assert_same(alone.dv, shared.dv, 0);
}

static void heads_are_refused_only_past_the_limit(void **state)
{
    (void)state;
    struct pt_tensor out;
    struct pt_error error;
    struct pt_attention_backward op = attend(1, 100, 1, 1, 512, &out);
    assert_succeeds(load_cpu()->device->synchronize(device, &error), error);
    for (int r = 0; r < 100; r++)
        assert_near(AT(out, r, 511), attention_formula(&op.block, r, 511), 1e-5);
    attend(1, 100, 1, 1, 514, &out);
    assert_int_equal(load_cpu()->device->synchronize(device, &error), -1);
    assert_contains(error.message, "heads of size 514");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_and_its_gradients),
        cmocka_unit_test(blocks_add_up_to_the_whole_attention),
        cmocka_unit_test(attention_does_not_depend_on_the_threads),
        cmocka_unit_test(heads_are_refused_only_past_the_limit),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
