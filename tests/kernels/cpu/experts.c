/* The cpu backend's routing and combining, and their gradients by finite differences. */
#include "tests/kernels/cpu/matrix.h"

struct router {
    struct pt_tensor logits;
    struct pt_routing routing;
};

/* A probability, but for a softmax's divisor. */
static double mass(const struct router *op, int64_t r, int64_t e)
{
    double logit = AT(op->logits, r, e);
    if (op->routing.logit_bias.data)
        logit += AT(op->routing.logit_bias, 0, e);
    return op->routing.sigmoid ? 1 / (1 + exp(-logit)) : exp(logit);
}

/* Columns 0 to k - 1 are the weights, and column k is the balance term. */
static double router_formula(const void *operation, int64_t r, int64_t j)
{
    const struct router *op = operation;
    int64_t k = op->routing.choices.cols,
            sequence = (op->routing.first_row + r) / op->routing.length;
    const int32_t *choices = pt_rows(op->routing.choices, r, 1).data;
    double all = 0, chosen = 0, balance = 0, tokens = 0;
    for (int64_t e = 0; e < op->logits.cols; e++) {
        all += mass(op, r, e);
        balance += mass(op, r, e) * AT(op->routing.counts, sequence, e);
        tokens += AT(op->routing.counts, sequence, e) / (double)k;
    }
    if (j == k && op->routing.padding.data && ((const int32_t *)op->routing.padding.data)[r])
        return 0;
    for (int64_t i = 0; i < k; i++)
        chosen += mass(op, r, choices[i]);
    double raw = op->routing.sigmoid ? 1 : all;
    return j < k ? op->routing.scale * mass(op, r, choices[j]) /
                       (op->routing.raw_weights ? raw : chosen)
                 : balance / all / tokens;
}

static void check_routing(bool raw_weights)
{
    float logits[3][5] = {{0, 3, 1, 2, -1}, {1, 0, 1, 0, 1}, {-2, -1, 0, 1, 2}};
    int32_t choices[3][2];
    struct router op = {.logits = pt_tensor_at(logits, PT_FP32, 3, 5)};
    op.routing = (struct pt_routing){copy_of(op.logits),
                                     pt_tensor_at(choices, PT_INT32, 3, 2),
                                     dense(3, 2),
                                     dense(3, 5),
                                     .first_row = 3,
                                     .length = 2,
                                     .raw_weights = raw_weights,
                                     .scale = 1};
    cpu->route(device, &op.routing);
    const int32_t best[3][2] = {{1, 3}, {0, 2}, {4, 3}};
    const float counts[3][5] = {{0}, {0, 1, 0, 1, 0}, {1, 0, 1, 1, 1}};
    assert_memory_equal(choices, best, sizeof best);
    assert_memory_equal(op.routing.counts.data, counts, sizeof counts);
    assert_formula(op.routing.weights, router_formula, &op, 1e-6);

    struct loss loss = {router_formula, &op, matrix(3, 3)};
    struct pt_route_backward back = {op.routing, matrix(3, 8), dense(3, 2), matrix(1, 3),
                                     .balance_scale = 0.5F};
    foreach (r, j, back.dlog_weights)
        AT(back.dlog_weights, r, j) = AT(loss.dout, r, j) * AT(op.routing.weights, r, j);
    for (int r = 0; r < 3; r++)
        AT(loss.dout, r, 2) = back.balance_scale;
    cpu->route_backward(device, &back);
    assert_gradient(back.dlogits, op.logits, &loss);
    assert_same(pt_cols(back.dlogits, 5, 3), zeros(3, 3), 0);
    for (int r = 0; r < 3; r++)
        assert_near(AT(back.balance, 0, r), router_formula(&op, r, 2), 1e-6);
}

static void routing_and_its_gradient(void **state)
{
    (void)state;
    check_routing(false);
    check_routing(true);
}

enum { EXPERTS = 20, GROUPS = 5, SIZE = EXPERTS / GROUPS, TOP_GROUPS = 2, K = 3 };

/* By brute force: how many of the experts in the best groups have a higher score. */
static int rank_of(const struct router *op, int64_t r, int expert)
{
    double all = 0, score[EXPERTS], worth[GROUPS] = {0};
    for (int e = 0; e < EXPERTS; e++)
        all += mass(op, r, e);
    for (int e = 0; e < EXPERTS; e++)
        score[e] = 1 + mass(op, r, e) / (op->routing.sigmoid ? 1 : all) +
                   AT(op->routing.balancing_bias, 0, e);
    for (int e = 0; e < EXPERTS; e++)
        for (int other = e - e % SIZE; other < e; other++)
            worth[e / SIZE] = fmax(worth[e / SIZE], score[e] + score[other]);
    for (int e = 0; e < EXPERTS && op->routing.groups; e++) {
        int better = 0;
        for (int group = 0; group < GROUPS; group++)
            better += worth[group] > worth[e / SIZE];
        score[e] *= better < TOP_GROUPS;
    }
    int rank = 0;
    for (int e = 0; e < EXPERTS; e++)
        rank += score[e] > score[expert];
    return rank;
}

static void biased_and_grouped_routing_and_its_gradient(void **state)
{
    (void)state;
    enum { ROWS = 30 };
    for (int mode = 0; mode < 16; mode++) {
        int32_t choices[ROWS][K], padding[ROWS];
        for (int r = 0; r < ROWS; r++)
            padding[r] = mode & 8 && r >= 17; /* part of a sequence, and all of the next */
        struct router op = {.logits = scaled(matrix(ROWS, EXPERTS), 3)};
        op.routing = (struct pt_routing){copy_of(op.logits),
                                         pt_tensor_at(choices, PT_INT32, ROWS, K),
                                         dense(ROWS, K),
                                         dense(3, EXPERTS),
                                         .length = 10,
                                         .raw_weights = mode & 1,
                                         .sigmoid = mode & 2,
                                         .scale = 2.5F,
                                         .logit_bias = matrix(1, 24),
                                         .balancing_bias = scaled(matrix(1, 24), 0.2F),
                                         .groups = mode & 4 ? GROUPS : 0,
                                         .top_groups = TOP_GROUPS};
        if (mode & 8)
            op.routing.padding = pt_tensor_at(padding, PT_INT32, 1, ROWS);
        cpu->route(device, &op.routing);
        foreach (r, j, op.routing.choices)
            assert_int_equal(rank_of(&op, r, choices[r][j]), j);
        assert_formula(op.routing.weights, router_formula, &op, 1e-6);

        struct loss loss = {router_formula, &op, matrix(ROWS, K + 1)};
        struct pt_route_backward back = {
            op.routing, matrix(ROWS, 24), dense(ROWS, K), matrix(1, ROWS), 0.5F, matrix(1, 24)};
        struct pt_tensor load = copy_of(back.load);
        foreach (r, j, back.dlog_weights)
            AT(back.dlog_weights, r, j) = AT(loss.dout, r, j) * AT(op.routing.weights, r, j);
        for (int r = 0; r < ROWS; r++)
            AT(loss.dout, r, K) = back.balance_scale;
        cpu->route_backward(device, &back);
        assert_gradient(back.dlogits, op.logits, &loss);
        foreach (r, j, op.routing.choices) {
            assert_near(AT(back.balance, 0, r), router_formula(&op, r, K), 1e-6);
            AT(load, 0, choices[r][j]) += (float)!padding[r];
        }
        assert_same(back.load, load, 1e-6);
    }
}

static void the_balancing_bias_moves_against_the_load_unless_the_step_is_skipped(void **state)
{
    (void)state;
    float load[] = {3, 4, 900};
    struct pt_balance_experts op = {zeros(1, 3), pt_tensor_at(load, PT_FP32, 1, 3),
                                    zeros(1, 1), zeros(1, 1),
                                    .even = 4,   .rate = 0.25F};
    static const float steps[][2] = {{1, 1},   {INFINITY, 1}, {NAN, 1},
                                     {1, NAN}, {1, INFINITY}, {0, 0}};
    for (int i = 0; i < PT_COUNT(steps); i++) {
        AT(op.sum_squares, 0, 0) = steps[i][0];
        AT(op.loss, 0, 0) = steps[i][1];
        cpu->balance_experts(device, &op);
    }
    assert_same(op.bias, pt_tensor_at((float[]){0.5F, 0, -0.5F}, PT_FP32, 1, 3), 0);
}

/* 37 experts, so that equal logits meet both a vector loop and its remainder. */
static void ties_and_nan_go_to_the_lower_expert(void **state)
{
    (void)state;
    int32_t choices[50][37];
    struct pt_routing op = {matrix(50, 37), pt_tensor_at(choices, PT_INT32, 50, 37),
                            dense(50, 37),  dense(1, 37),
                            .length = 50,   .scale = 1};
    foreach (r, c, op.probabilities)
        AT(op.probabilities, r, c) = r == 0 ? NAN : c == 0 ? 1 : AT(op.probabilities, r, 1);
    cpu->route(device, &op);
    foreach (r, c, op.probabilities)
        assert_int_equal(choices[r][c], c);
}

static double combine_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_dispatch *op = operation;
    const int32_t *slots = pt_rows(op->slots, r, 1).data;
    double sum = 0;
    for (int64_t j = 0; j < op->slots.cols; j++)
        if (slots[j] >= 0)
            sum += (op->weights.data ? AT(op->weights, r, j) : 1.0) * AT(op->copies, slots[j], c);
    return sum;
}

static void combining_and_its_gradients(void **state)
{
    (void)state;
    int32_t slots[] = {4, 0, 5, 2, 1, 3};
    for (int weighted = 0; weighted < 2; weighted++) {
        struct pt_dispatch op = {matrix(3, 21), matrix(6, 21),
                                 .slots = pt_tensor_at(slots, PT_INT32, 3, 2)};
        if (weighted)
            op.weights = dense(3, 2);
        cpu->combine(device, &op);
        assert_formula(op.tokens, combine_formula, &op, 1e-6);

        struct loss loss = {combine_formula, &op, matrix(3, 21)};
        struct pt_tensor dcopies = matrix(6, 21);
        cpu->scatter(device,
                     &(struct pt_dispatch){loss.dout, dcopies, op.slots, .weights = op.weights});
        assert_gradient(dcopies, op.copies, &loss);
    }
}

/* Copy s is made by expert 7 + s % 2, which is x W^T + bias. One choice is another rank's. */
static void the_gates_gradient_needs_no_copies(void **state)
{
    (void)state;
    int32_t slots[] = {4, 0, -1, 2, 1, 3}, choices[] = {7, 7, 2, 7, 8, 8};
    struct pt_tensor x = matrix(5, 6), w = matrix(42, 6), bias = matrix(2, 21);
    struct pt_dispatch op = {matrix(3, 21), matrix(5, 21), pt_tensor_at(slots, PT_INT32, 3, 2),
                             .weights = dense(3, 2)};
    struct loss loss = {combine_formula, &op, matrix(3, 21)};
    struct pt_combine_backward back = {dense(3, 2),
                                       op.slots,
                                       x,
                                       matrix(5, 6),
                                       bias,
                                       matrix(5, 21),
                                       pt_tensor_at(choices, PT_INT32, 3, 2),
                                       7};
    cpu->scatter(device,
                 &(struct pt_dispatch){loss.dout, back.dcopies, op.slots, .weights = op.weights});
    for (int64_t s = 0; s < 5; s++) {
        struct pt_tensor own = pt_rows(w, s % 2 * 21, 21);
        cpu->matmul(device, &(struct pt_matmul){pt_rows(op.copies, s, 1), pt_rows(x, s, 1), own,
                                                pt_rows(bias, s % 2, 1), .transpose_b = true});
        cpu->matmul(device, &(struct pt_matmul){pt_rows(back.dx, s, 1), pt_rows(back.dcopies, s, 1),
                                                .b = own});
    }
    cpu->combine_backward(device, &back);
    foreach (r, j, op.weights)
        AT(back.dlog_weights, r, j) /= AT(op.weights, r, j);
    assert_gradient(back.dlog_weights, op.weights, &loss);
}

/* Two ranks of two experts each, 2 to 5, and rows in parts of three and two. */
static void sorting_gives_each_bin_one_copy_of_a_token(void **state)
{
    (void)state;
    int32_t choices[5][3] = {{5, 2, 4}, {0, 6, 1}, {3, 2, 7}, {4, 0, 3}, {1, 5, 6}};
    int32_t slots[5][3], starts[3][2], sizes[2][2];
    float load[] = {10, 20};
    struct pt_sort op = {pt_tensor_at(choices, PT_INT32, 5, 3),
                         2,
                         2,
                         pt_tensor_at(slots, PT_INT32, 5, 3),
                         pt_tensor_at(starts, PT_INT32, 3, 2),
                         {3, 5},
                         pt_tensor_at(sizes, PT_INT32, 2, 2),
                         pt_tensor_at(load, PT_FP32, 1, 2)};
    cpu->sort(device, &op);
    const int32_t numbers[5][3] = {{3, 0, -1}, {-1, -1, -1}, {1, -1, -1}, {4, -1, 2}, {-1, 5, -1}};
    const int32_t firsts[3][2] = {{0, 3}, {2, 4}, {3, 6}}, counts[2][2] = {{3, 4}, {3, 4}};
    assert_memory_equal(slots, numbers, sizeof numbers);
    assert_memory_equal(starts, firsts, sizeof firsts);
    assert_memory_equal(sizes, counts, sizeof counts);
    assert_true(load[0] == 13 && load[1] == 23);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(routing_and_its_gradient),
        cmocka_unit_test(biased_and_grouped_routing_and_its_gradient),
        cmocka_unit_test(the_balancing_bias_moves_against_the_load_unless_the_step_is_skipped),
        cmocka_unit_test(ties_and_nan_go_to_the_lower_expert),
        cmocka_unit_test(combining_and_its_gradients),
        cmocka_unit_test(the_gates_gradient_needs_no_copies),
        cmocka_unit_test(sorting_gives_each_bin_one_copy_of_a_token),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
