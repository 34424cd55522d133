/* The cpu backend's embedding and loss, over a vocabulary that is cut into slices. */
#include "tests/kernels/cpu/matrix.h"

static void embeddings_keep_to_their_slice(void **state)
{
    (void)state;
    int32_t ids[] = {12, 9, 10, 12, 13, 12}, order[] = {1, 2, 0, 3, 5, 4};
    struct pt_embed op = {matrix(6, 150), matrix(3, 150), pt_tensor_at(ids, PT_INT32, 1, 6), 10};
    cpu->embed(device, &op);
    foreach (r, c, op.out)
        assert_true(AT(op.out, r, c) == (r == 1 || r == 4 ? 0 : AT(op.table, ids[r] - 10, c)));

    struct pt_embed_backward back = {copy_of(op.table), matrix(6, 150), op.ids,
                                     pt_tensor_at(order, PT_INT32, 1, 6), 10};
    cpu->embed_backward(device, &back);
    foreach (entry, c, op.table) {
        double sum = AT(op.table, entry, c);
        for (int r = 0; r < 6; r++)
            sum += ids[r] == 10 + entry ? AT(back.dout, r, c) : 0;
        assert_near(AT(back.dtable, entry, c), sum, 1e-6);
    }
}

enum { VOCABULARY = 57, SLICE = 30, SLICES = 3 }; /* the last slice is all padding */

static double loss_formula(const void *operation, int64_t unused, int64_t r)
{
    (void)unused;
    const struct pt_logits *logits = operation;
    double sum = 0;
    for (int c = 0; c < VOCABULARY; c++)
        sum += exp((double)AT(logits->values, r, c));
    return log(sum) - AT(logits->values, r, ((int32_t *)logits->targets.data)[r]);
}

static void cross_entropy_spans_the_slices(void **state)
{
    (void)state;
    int32_t targets[] = {0, 29, 30, 56};
    struct pt_logits whole = {scaled(matrix(4, (int64_t)SLICES * SLICE), 4),
                              .targets = pt_tensor_at(targets, PT_INT32, 1, 4)};
    for (int c = 0; c < VOCABULARY; c++)
        AT(whole.values, 1, c) += 100;
    struct pt_tensor gradient = copy_of(whole.values), stats = dense((int64_t)SLICES * 4, 2);
    struct pt_logits slices[SLICES];
    for (int64_t i = 0; i < SLICES; i++) {
        slices[i] =
            (struct pt_logits){pt_cols(gradient, i * SLICE, SLICE), whole.targets, (int)i * SLICE,
                               (int)pt_max(0, pt_min(SLICE, VOCABULARY - i * SLICE))};
        cpu->logit_stats(device, &(struct pt_logit_stats){slices[i], pt_rows(stats, 4 * i, 4)});
    }
    assert_true(AT(stats, 8, 0) == -INFINITY);
    for (int i = 0; i < SLICES; i++) {
        struct pt_cross_entropy op = {slices[i], stats, matrix(1, 4), 0.25F};
        cpu->cross_entropy(device, &op);
        assert_formula(op.losses, loss_formula, &whole, 1e-5);
    }
    struct loss loss = {loss_formula, &whole, dense(1, 4)};
    cpu->fill(device, loss.dout, 0.25F);
    assert_gradient(gradient, whole.values, &loss);
}

static void long_rows_of_logits_are_summed_whole(void **state)
{
    (void)state;
    int32_t targets[] = {0, 0};
    struct pt_logit_stats op = {{matrix(2, 2200), pt_tensor_at(targets, PT_INT32, 1, 2), 0, 2151},
                                dense(2, 2)};
    AT(op.logits.values, 1, 2150) = 200;
    cpu->logit_stats(device, &op);
    for (int r = 0; r < 2; r++) {
        double sum = 0;
        for (int c = 0; c < op.logits.valid; c++)
            sum += exp((double)AT(op.logits.values, r, c));
        assert_near(AT(op.stats, r, 0), log(sum), 2e-7);
    }
}

/* With a log-sum-exp of 0 and the target elsewhere, the gradient of each logit x is e^x. */
static void exponentials_hold_over_their_range(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    int32_t nowhere = -1;
    struct pt_tensor x = dense(1, COUNT);
    foreach (r, c, x)
        AT(x, r, c) = -85.9F + 174.6F * (float)c / COUNT;
    const float edges[][2] = {{-INFINITY, 0}, {-1e30F, 0},        {-104, 0},
                              {0, 1},         {88.73F, INFINITY}, {INFINITY, INFINITY}};
    for (int i = 0; i < PT_COUNT(edges); i++)
        AT(x, 0, i + 1) = edges[i][0];
    AT(x, 0, 0) = NAN;
    struct pt_logits logits = {copy_of(x), pt_tensor_at(&nowhere, PT_INT32, 1, 1), 0, COUNT};
    cpu->cross_entropy(device, &(struct pt_cross_entropy){logits, zeros(1, 2), matrix(1, 1), 1});
    assert_true(isnan(AT(logits.values, 0, 0)));
    for (int i = 0; i < PT_COUNT(edges); i++)
        assert_true(AT(logits.values, 0, i + 1) == edges[i][1]);
    for (int c = PT_COUNT(edges) + 1; c < COUNT; c++)
        assert_near(AT(logits.values, 0, c) / exp((double)AT(x, 0, c)), 1, 0x1p-23);
}

static void an_ignored_target_has_no_loss_and_no_gradient(void **state)
{
    (void)state;
    int32_t targets[] = {PT_IGNORED_TARGET};
    struct pt_logits logits = {matrix(1, 8), pt_tensor_at(targets, PT_INT32, 1, 1), 0, 7};
    struct pt_cross_entropy op = {logits, dense(1, 2), matrix(1, 1), 1};
    cpu->logit_stats(device, &(struct pt_logit_stats){logits, op.stats});
    cpu->cross_entropy(device, &op);
    assert_true(AT(op.losses, 0, 0) == 0);
    for (int c = 0; c < 8; c++)
        assert_true(AT(logits.values, 0, c) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embeddings_keep_to_their_slice),
        cmocka_unit_test(cross_entropy_spans_the_slices),
        cmocka_unit_test(an_ignored_target_has_no_loss_and_no_gradient),
        cmocka_unit_test(long_rows_of_logits_are_summed_whole),
        cmocka_unit_test(exponentials_hold_over_their_range),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
