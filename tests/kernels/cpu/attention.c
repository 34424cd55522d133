/* The cpu backend's tiled attention against the plain formula and its finite differences. */
#include "kernels/dropout.h"
#include "tests/kernels/cpu/matrix.h"

static bool sees(const struct pt_attention_block *block, int64_t row, int64_t key_row)
{
    const struct pt_attention_mask *mask = &block->mask;
    int64_t distance = mask->offset + (row - block->queries.first) - (key_row - block->keys.first);
    return distance >= 0 && (!mask->window || distance < mask->window) &&
           (!mask->positions.data || distance <= ((int32_t *)mask->positions.data)[row]);
}

/* For a block that holds whole samples and all the heads. */
static double dropout_factor(const struct pt_attention_block *block, int64_t row, int64_t head,
                             int64_t key_row)
{
    struct pt_dropout_mask mask = block->dropout;
    uint32_t seed = pt_dropout_head_seed(mask, row / block->length, (int)head);
    return pt_dropout_factor(pt_dropout_rate_of(mask.probability),
                             pt_dropout_row_seed(mask, seed, (int)(row % block->length)),
                             (int)(key_row % block->length));
}

static double attention_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_attention_block *block = operation;
    int64_t size = block->head_dim, first = r - r % block->length + block->keys.first;
    int64_t head = c / block->value_size, key_head = head / (block->q.cols / block->k.cols);
    double sum = block->sinks.data ? exp((double)AT(block->sinks, 0, head)) : 0, weighted = 0;
    for (int64_t key = first; key < first + block->keys.count; key++) {
        if (!sees(block, r, key))
            continue;
        double score = 0;
        for (int64_t i = 0; i < size; i++)
            score +=
                (double)AT(block->q, r, head * size + i) * AT(block->k, key, key_head * size + i);
        double weight = exp(score * block->scale);
        sum += weight;
        weighted += weight * dropout_factor(block, r, head, key) *
                    AT(block->v, key, key_head * block->value_size + c % block->value_size);
    }
    return sum == 0 ? 0 : weighted / sum;
}

struct shape {
    int sequences, length, heads, kv_heads, head_dim, value_size;
    int window;
    int document; /* tokens in the longest, which one of a single token follows; 0: no documents */
    bool sinks;
    float dropout;
};

static struct pt_tensor positions_for(struct shape shape)
{
    struct pt_tensor positions = dense(1, (int64_t)shape.sequences * shape.length);
    positions.type = PT_INT32;
    for (int row = 0; row < positions.cols; row++)
        ((int32_t *)positions.data)[row] =
            (int32_t)pt_min(row % shape.length, row % (shape.document + 1) % shape.document);
    return positions;
}

/* Attention over whole sequences. The results' tensors hold noise, but for dsinks. */
static struct pt_attention_backward describe(struct shape shape)
{
    int64_t rows = (int64_t)shape.sequences * shape.length;
    int64_t heads = shape.heads, kv_heads = shape.kv_heads;
    struct pt_attention_backward op = {
        .block = {.q = scaled(matrix(rows, heads * shape.head_dim), 4),
                  .k = matrix(rows, kv_heads * shape.head_dim),
                  .v = matrix(rows, kv_heads * shape.value_size),
                  .head_dim = shape.head_dim,
                  .value_size = shape.value_size,
                  .scale = 0.9F / sqrtf((float)shape.head_dim),
                  .length = shape.length,
                  .queries = {0, shape.length},
                  .keys = {0, shape.length},
                  .mask = {.window = shape.window},
                  .dropout = {.probability = shape.dropout, .key = 77}},
        .dq = matrix(rows, heads * shape.head_dim),
        .dk = matrix(rows, kv_heads * shape.head_dim),
        .dv = matrix(rows, kv_heads * shape.value_size),
        .out = matrix(rows, heads * shape.value_size),
        .dout = matrix(rows, heads * shape.value_size),
        .lse = matrix(rows, heads),
        .delta = matrix(rows, heads),
    };
    if (shape.document) {
        op.block.mask.positions = positions_for(shape);
        op.block.mask.documents = (int)rows;
    }
    if (shape.sinks) {
        op.block.sinks = scaled(matrix(1, heads), 3);
        op.dsinks = zeros(1, heads);
    }
    return op;
}

static struct pt_attention_backward attend(struct shape shape)
{
    struct pt_attention_backward op = describe(shape);
    cpu->attention(device, &(struct pt_attention){op.block, op.out, op.lse, false});
    cpu->attention_backward(device, &op);
    return op;
}

static void attention_and_its_gradients(void **state)
{
    (void)state;
    /* A head of 61 takes two vectors, one and a remainder, whatever their width. */
    static const struct shape shapes[] = {
        {2, 1, 1, 1, 3, 3, .sinks = false},
        {2, 19, 6, 2, 3, 3, .sinks = false},
        {1, 270, 1, 1, 3, 3, .sinks = false},
        {1, 13, 1, 1, 61, 61, .sinks = false},
        {2, 19, 4, 2, 3, 5, .sinks = true},
        {1, 70, 1, 1, 3, 2, .window = 1},
        {1, 270, 1, 1, 3, 2, .window = 33},
        {2, 210, 1, 1, 3, 1, .document = 101},
        {2, 130, 2, 1, 3, 1, .window = 20, .document = 47, .sinks = true},
        {2, 110, 2, 1, 3, 2, .sinks = true, .dropout = 0.3F},
    };
    for (int i = 0; i < PT_COUNT(shapes); i++) {
        struct pt_attention_backward op = attend(shapes[i]);
        struct loss loss = {attention_formula, &op.block, op.dout};
        assert_formula(op.out, attention_formula, &op.block, 2e-6);
        assert_gradient(op.dq, op.block.q, &loss);
        assert_gradient(op.dk, op.block.k, &loss);
        assert_gradient(op.dv, op.block.v, &loss);
        if (shapes[i].sinks)
            assert_gradient(op.dsinks, op.block.sinks, &loss);
    }
}

static void assert_blocks_add_up(struct shape shape)
{
    static const struct pt_row_range early = {0, 290}, late = {290, 70};
    const struct pt_row_range blocks[][2] = {{late, early}, {early, early}, {late, late}};
    struct pt_attention_backward whole = attend(shape), back = whole;
    struct pt_attention forward = {whole.block, zeros(720, whole.out.cols), dense(720, 4), true};
    cpu->fill(device, forward.lse, -INFINITY);
    back.dq = zeros(720, whole.dq.cols);
    back.dk = zeros(720, whole.dk.cols);
    back.dv = zeros(720, whole.dv.cols);
    back.dsinks = zeros(1, whole.dsinks.cols);
    back.accumulate = true;
    for (int i = 0; i < PT_COUNT(blocks); i++) {
        back.block.queries = blocks[i][0];
        back.block.keys = blocks[i][1];
        back.block.mask.offset = blocks[i][0].first - blocks[i][1].first;
        back.block.sinks = back.block.mask.offset ? (struct pt_tensor){0} : whole.block.sinks;
        forward.block = back.block;
        cpu->attention(device, &forward);
        cpu->attention_backward(device, &back);
    }
    assert_same(forward.out, whole.out, 2e-6);
    assert_same(forward.lse, whole.lse, 2e-6);
    assert_same(back.dq, whole.dq, 1e-5);
    assert_same(back.dk, whole.dk, 1e-5);
    assert_same(back.dv, whole.dv, 1e-5);
    assert_same(back.dsinks, whole.dsinks, 1e-5);
}

static void blocks_add_up_to_the_whole_attention(void **state)
{
    (void)state;
    assert_blocks_add_up((struct shape){2, 360, 4, 2, 3, 3, .sinks = false});
    assert_blocks_add_up((struct shape){2, 360, 4, 2, 3, 5, .window = 40, .sinks = true});
    assert_blocks_add_up((struct shape){2, 360, 4, 2, 3, 3, .document = 160});
    assert_blocks_add_up((struct shape){2, 360, 4, 2, 3, 3, .dropout = 0.3F});
}

/* Of the second of two samples and of two heads, `count` rows from `first` on. */
static struct pt_tensor corner(struct pt_tensor x, int first, int count)
{
    return pt_cols(pt_rows(x, x.rows / 2 + first, count), x.cols / 2, x.cols / 2);
}

/* A rank's corner of a tensor, with its two chunks of 20 rows in the wrong order. */
static struct pt_tensor swapped_corner(struct pt_tensor x)
{
    struct pt_tensor own = matrix(40, x.cols / 2);
    cpu->copy(device, pt_rows(own, 0, 20), corner(x, 20, 20));
    cpu->copy(device, pt_rows(own, 20, 20), corner(x, 0, 20));
    return own;
}

static void dropout_follows_the_sample_the_head_and_the_places(void **state)
{
    (void)state;
    struct shape shape = {2, 40, 2, 2, 3, 3, .dropout = 0.3F};
    struct pt_attention_backward whole = describe(shape);
    whole.block.mask.offset = 40;
    cpu->attention(device, &(struct pt_attention){whole.block, whole.out, whole.lse, false});
    cpu->attention_backward(device, &whole);

    shape.sequences = shape.heads = shape.kv_heads = 1;
    for (int swap_keys = 0; swap_keys < 2; swap_keys++) {
        struct pt_attention_backward own = describe(shape);
        struct pt_attention_block *block = &own.block;
        block->mask = whole.block.mask;
        block->dropout.first_sample = block->first_head = 1;
        block->dropout.places = (struct pt_places){20, {20, -20}};
        block->key_places = swap_keys ? block->dropout.places : (struct pt_places){0};
        block->q = swapped_corner(whole.block.q);
        block->k = swap_keys ? swapped_corner(whole.block.k) : corner(whole.block.k, 0, 40);
        block->v = swap_keys ? swapped_corner(whole.block.v) : corner(whole.block.v, 0, 40);
        own.dout = swapped_corner(whole.dout);
        cpu->attention(device, &(struct pt_attention){own.block, own.out, own.lse, false});
        cpu->attention_backward(device, &own);
        assert_same(own.out, swapped_corner(whole.out), 2e-6);
        assert_same(own.dq, swapped_corner(whole.dq), 1e-5);
        assert_same(own.dv, swap_keys ? swapped_corner(whole.dv) : corner(whole.dv, 0, 40), 1e-5);
    }
}

/* Of 100 queries, 9 reach the keys: part of the first tile of queries, and none of the second. */
static void a_query_may_see_nothing(void **state)
{
    (void)state;
    struct pt_attention_backward op = describe((struct shape){1, 100, 1, 1, 3, 3, .window = 10});
    op.block.mask.offset = 100;
    for (int accumulate = 0; accumulate < 2; accumulate++) {
        cpu->attention(device, &(struct pt_attention){op.block, op.out, op.lse, accumulate});
        assert_formula(op.out, attention_formula, &op.block, 2e-6);
        for (int r = 0; r < 100; r++)
            assert_true(r < 9 ? isfinite(AT(op.lse, r, 0)) : AT(op.lse, r, 0) == -INFINITY);
    }
}

/* A key that is multiplied, even by a weight of 0, would spread its NaN. */
static void hidden_tiles_are_not_read(void **state)
{
    (void)state;
    static const struct shape shapes[] = {{1, 400, 1, 1, 3, 3, .window = 50},
                                          {1, 400, 1, 1, 3, 3, .document = 200}};
    for (int i = 0; i < PT_COUNT(shapes); i++) {
        struct pt_attention_backward op = describe(shapes[i]);
        scaled(pt_rows(op.block.v, 0, 200), NAN);
        cpu->attention(device, &(struct pt_attention){op.block, op.out, op.lse, false});
        cpu->attention_backward(device, &op);
        for (int r = 256; r < 400; r++)
            assert_true(isfinite(AT(op.out, r, 0)) && isfinite(AT(op.dq, r, 0)));
    }
}

/* With one key head, several threads take the two-pass route and one thread does not. */
static void attention_does_not_depend_on_the_threads(void **state)
{
    (void)state;
    static const struct shape shapes[] = {{1, 600, 2, 1, 3, 3, .sinks = false},
                                          {1, 900, 2, 1, 3, 5, 250, 410, true, 0},
                                          {1, 600, 2, 1, 3, 3, .dropout = 0.3F}};
    struct pt_device *single = open_cpu("1");
    for (int i = 0; i < PT_COUNT(shapes); i++) {
        struct pt_attention_backward shared = attend(shapes[i]), alone = describe(shapes[i]);
        alone.block = shared.block;
        alone.dout = shared.dout;
        cpu->attention(single, &(struct pt_attention){alone.block, alone.out, alone.lse, false});
        cpu->attention_backward(single, &alone);
        assert_same(alone.out, shared.out, 0);
        assert_same(alone.dq, shared.dq, 0);
        assert_same(alone.dk, shared.dk, 0);
        assert_same(alone.dv, shared.dv, 0);
        assert_same(alone.dsinks, shared.dsinks, 0);
    }
    load_cpu()->device->close(single);
}

static void heads_are_refused_only_past_the_limit(void **state)
{
    (void)state;
    struct pt_error error;
    struct pt_attention_backward op =
        attend((struct shape){1, 100, 1, 1, 512, 512, .sinks = false});
    assert_succeeds(load_cpu()->device->synchronize(device, &error), error);
    for (int r = 0; r < 100; r++)
        assert_near(AT(op.out, r, 511), attention_formula(&op.block, r, 511), 1e-5);
    attend((struct shape){1, 100, 1, 1, 8, 514, .sinks = false});
    assert_int_equal(load_cpu()->device->synchronize(device, &error), -1);
    assert_contains(error.message, "heads of size 514");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_and_its_gradients),
        cmocka_unit_test(blocks_add_up_to_the_whole_attention),
        cmocka_unit_test(dropout_follows_the_sample_the_head_and_the_places),
        cmocka_unit_test(a_query_may_see_nothing),
        cmocka_unit_test(hidden_tiles_are_not_read),
        cmocka_unit_test(attention_does_not_depend_on_the_threads),
        cmocka_unit_test(heads_are_refused_only_past_the_limit),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
