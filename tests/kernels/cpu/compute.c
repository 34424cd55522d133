/* The cpu backend's sums, matmuls and AdamW against formulas in double precision. */
#include "tests/kernels/cpu/matrix.h"

static void elements_are_filled_copied_and_added(void **state)
{
    (void)state;
    struct pt_tensor a = matrix(7, 40001), b = matrix(7, 40001);
    struct pt_tensor old = copy_of(a), flat = dense(3, 17001);
    cpu->add(device, &(struct pt_add){a, a, b});
    foreach (r, c, a)
        assert_near(AT(a, r, c), (double)AT(old, r, c) + AT(b, r, c), 1e-6);
    cpu->copy(device, a, b);
    foreach (r, c, a)
        assert_true(AT(a, r, c) == AT(b, r, c));
    cpu->fill(device, flat, -INFINITY);
    foreach (r, c, flat)
        assert_true(AT(flat, r, c) == -INFINITY);
}

#ifdef __SSE2__
static void subnormals_are_flushed_in_operations_alone(void **state)
{
    (void)state;
    struct pt_tensor x = dense(16, 40000);
    cpu->fill(device, x, 1e-40F);
    cpu->add(device, &(struct pt_add){.out = x, .a = x, .b = x});
    foreach (r, c, x)
        assert_true(AT(x, r, c) == 0);
    volatile float tiny = 1e-40F;
    assert_true(tiny + tiny > 0);
}
#endif

static void long_sums_lose_nothing(void **state)
{
    (void)state;
    struct pt_tensor x = dense(35001, 130), total = matrix(1, 1), columns = matrix(1, 130);
    cpu->fill(device, x, 0.1F);
    for (int squares = 0; squares < 2; squares++) {
        AT(total, 0, 0) = 5;
        cpu->sum(device, &(struct pt_sum){total, x, squares});
        assert_near(AT(total, 0, 0), 5 + 35001.0 * 130 * pow(0.1F, 1 + squares), 1e-7);
    }
    struct pt_tensor old = copy_of(columns);
    cpu->sum_rows(device, columns, x);
    foreach (r, c, columns)
        assert_near(AT(columns, r, c), AT(old, r, c) + 35001.0 * 0.1F, 1e-7);
}

static void check_matmul(int m, int n, int k, struct pt_matmul op, bool bias)
{
    op.a = op.transpose_a ? matrix(k, m) : matrix(m, k);
    op.b = op.transpose_b ? matrix(n, k) : matrix(k, n);
    op.out = matrix(m, n);
    if (bias)
        op.bias = matrix(1, n);
    struct pt_tensor old = copy_of(op.out);
    cpu->matmul(device, &op);
    foreach (r, c, op.out) {
        double sum = (op.accumulate ? AT(old, r, c) : 0.0) + (bias ? AT(op.bias, 0, c) : 0.0);
        for (int i = 0; i < k; i++)
            sum += (double)(op.transpose_a ? AT(op.a, i, r) : AT(op.a, r, i)) *
                   (op.transpose_b ? AT(op.b, c, i) : AT(op.b, i, c));
        assert_near(AT(op.out, r, c), sum, 2e-5);
    }
}

static void matrices_multiply_in_every_mode(void **state)
{
    (void)state;
    static const int shapes[][3] = {{0, 3, 2},       {3, 2, 0},      {1, 1, 1},
                                    {201, 190, 130}, {3, 9001, 150}, {9001, 3, 150}};
    for (int i = 0; i < PT_COUNT(shapes); i++)
        for (int mode = 0; mode < 6; mode++) {
            struct pt_matmul op = {.transpose_a = mode % 3 == 1,
                                   .transpose_b = mode % 3 == 2,
                                   .accumulate = mode >= 3 || shapes[i][2] == 0};
            check_matmul(shapes[i][0], shapes[i][1], shapes[i][2], op, mode % 2);
        }
}

static void groups_multiply_by_their_own_weights(void **state)
{
    (void)state;
    enum { GROUPS = 5, ROWS = 41, INPUTS = 19, OUTPUTS = 23 };
    static const int32_t counts[GROUPS] = {0, 33, 1, 0, 7};
    int32_t bounds[GROUPS + 1] = {0, 0, 33, 34, 34, ROWS};
    for (int pass = PT_GROUPED_FORWARD; pass <= PT_GROUPED_WEIGHTS; pass++) {
        struct pt_grouped_matmul op = {pass,
                                       matrix(ROWS, INPUTS),
                                       matrix(ROWS, OUTPUTS),
                                       matrix((int64_t)GROUPS * OUTPUTS, INPUTS),
                                       pt_tensor_at(bounds, PT_INT32, 1, GROUPS),
                                       pt_tensor_at(bounds + 1, PT_INT32, 1, GROUPS),
                                       .rows = ROWS};
        double x[ROWS][INPUTS] = {0}, y[ROWS][OUTPUTS] = {0}, sums[GROUPS * OUTPUTS][INPUTS] = {0};
        for (int64_t group = 0, r = 0; group < GROUPS; group++)
            for (int64_t end = r + counts[group]; r < end; r++)
                foreach (o, i, pt_rows(op.weights, 0, OUTPUTS)) {
                    double weight = AT(op.weights, group * OUTPUTS + o, i);
                    y[r][o] += weight * AT(op.x, r, i);
                    x[r][i] += weight * AT(op.y, r, o);
                    sums[group * OUTPUTS + o][i] += (double)AT(op.y, r, o) * AT(op.x, r, i);
                }
        struct pt_grouped_matmul old = {pass, copy_of(op.x), copy_of(op.y),
                                        .weights = copy_of(op.weights)};
        cpu->grouped_matmul(device, &op);
        foreach (r, c, op.y)
            assert_near(AT(op.y, r, c), pass == PT_GROUPED_FORWARD ? y[r][c] : AT(old.y, r, c),
                        2e-6);
        foreach (r, c, op.x)
            assert_near(AT(op.x, r, c), pass == PT_GROUPED_INPUT ? x[r][c] : AT(old.x, r, c), 2e-6);
        foreach (r, c, op.weights)
            assert_near(AT(op.weights, r, c),
                        AT(old.weights, r, c) + (pass == PT_GROUPED_WEIGHTS ? sums[r][c] : 0),
                        2e-6);
    }
}

static void groups_have_their_own_biases(void **state)
{
    (void)state;
    int32_t bounds[] = {0, 2, 2, 5}, group_of[] = {0, 0, 2, 2, 2};
    struct pt_grouped_matmul op = {PT_GROUPED_FORWARD,
                                   matrix(5, 19),
                                   matrix(5, 23),
                                   matrix(69, 19),
                                   pt_tensor_at(bounds, PT_INT32, 1, 3),
                                   pt_tensor_at(bounds + 1, PT_INT32, 1, 3),
                                   .rows = 5};
    cpu->grouped_matmul(device, &op);
    struct pt_tensor plain = copy_of(op.y), bias = matrix(3, 23);
    op.bias = copy_of(bias);
    cpu->grouped_matmul(device, &op);
    foreach (r, c, op.y)
        assert_near(AT(op.y, r, c), AT(plain, r, c) + AT(bias, group_of[r], c), 1e-6);

    op.pass = PT_GROUPED_INPUT;
    cpu->grouped_matmul(device, &op);
    assert_same(op.bias, bias, 0);
    op.pass = PT_GROUPED_WEIGHTS;
    cpu->grouped_matmul(device, &op);
    foreach (r, c, op.y)
        AT(bias, group_of[r], c) += AT(op.y, r, c);
    assert_same(op.bias, bias, 2e-6);
}

static void groups_can_add_and_leave_rows_out(void **state)
{
    (void)state;
    int32_t starts[] = {4, 1}, ends[] = {6, 2}, group_of[] = {-1, 1, -1, -1, 0, 0, -1};
    for (int pass = PT_GROUPED_FORWARD; pass <= PT_GROUPED_INPUT; pass++) {
        struct pt_grouped_matmul op = {pass,
                                       matrix(7, 9),
                                       matrix(7, 9),
                                       matrix(18, 9),
                                       pt_tensor_at(starts, PT_INT32, 1, 2),
                                       pt_tensor_at(ends, PT_INT32, 1, 2),
                                       .rows = 3,
                                       .accumulate = true};
        bool forward = pass == PT_GROUPED_FORWARD;
        struct pt_tensor in = forward ? op.x : op.y, out = forward ? op.y : op.x,
                         old = copy_of(out);
        cpu->grouped_matmul(device, &op);
        foreach (r, c, out) {
            double sum = AT(old, r, c);
            for (int64_t i = 0; group_of[r] >= 0 && i < 9; i++)
                sum +=
                    (double)AT(in, r, i) *
                    AT(op.weights, (int64_t)9 * group_of[r] + (forward ? c : i), forward ? i : c);
            assert_near(AT(out, r, c), sum, 2e-6);
        }
    }
}

/* Each step takes 0.1% off 1, where bf16's values are 0.4% apart: the nearest would stay. */
static void compact_moments_keep_small_updates(void **state)
{
    (void)state;
    enum { N = 4096, STEPS = 500 };
    uint16_t moments[2][N];
    for (int i = 0; i < N; i++)
        moments[0][i] = pt_bf16_from_float(-1), moments[1][i] = pt_bf16_from_float(1);
    struct pt_tensor weights = zeros(1, N);
    struct pt_adamw op = {weights,
                          weights,
                          zeros(1, N),
                          pt_tensor_at(moments[0], PT_BF16, 1, N),
                          pt_tensor_at(moments[1], PT_BF16, 1, N),
                          zeros(1, 1),
                          zeros(1, 1),
                          .beta1 = 0.999F,
                          .beta2 = 0.999F,
                          .correction1 = 1,
                          .correction2 = 1,
                          .indices = {.stride = N, .pitch = N}};
    for (int step = 0; step < STEPS; step++) {
        op.key = pt_mix64(step);
        cpu->adamw(device, &op);
    }
    for (int which = 0; which < 2; which++) {
        double mean = 0;
        for (int i = 0; i < N; i++)
            mean += pt_bf16_to_float(moments[which][i]) / N;
        assert_true(fabs(mean / pow(0.999, STEPS) - (which ? 1 : -1)) < 0.005);
    }
}

static void a_master_weight_is_its_two_halves_exactly(void **state)
{
    (void)state;
    enum { N = 6 };
    const uint32_t bits[N] = {0x3f807fff, 0x3f808000, 0xbfffffff,
                              0x7f7fffff, 0x80000001, 0xff800000};
    const uint16_t nearest[N] = {0x3f80, 0x3f81, 0xc000, 0x7f80, 0x8000, 0xff80};
    uint16_t high[N];
    int16_t low[N];
    struct pt_pack_state op = {zeros(1, N), pt_tensor_at(high, PT_BF16, 1, N),
                               pt_tensor_at(low, PT_INT16, 1, N), false};
    memcpy(op.wide.data, bits, sizeof bits);
    cpu->pack_state(device, &op);
    assert_memory_equal(high, nearest, sizeof high);
    op.wide = zeros(1, N);
    op.unpack = true;
    cpu->pack_state(device, &op);
    assert_memory_equal(op.wide.data, bits, sizeof bits);
}

static void adamw_follows_pytorch(void **state)
{
    (void)state;
    enum { N = 50001 };
    struct pt_adamw op = {matrix(1, N),   matrix(1, N),    matrix(1, N),     zeros(1, N),
                          zeros(1, N),    zeros(1, 1),     zeros(1, 1),      .lr = 0.1F,
                          .beta1 = 0.75F, .beta2 = 0.875F, .epsilon = 0.01F, .weight_decay = 0.5F};
    struct pt_tensor start = copy_of(op.master);
    static const struct {
        float sum_squares, loss, clip, factor; /* a factor of 0: the step is skipped */
    } steps[] = {{16, 3, 1, 0.25F}, {NAN, 3, 1, 0},  {16, 3, 0, 1},    {INFINITY, 3, 0, 0},
                 {16, 3, 5, 1},     {16, NAN, 1, 0}, {16, 0, 2, 0.5F}, {16, INFINITY, 0, 0}};
    for (int i = 0; i < PT_COUNT(steps); i++) {
        AT(op.sum_squares, 0, 0) = steps[i].sum_squares;
        AT(op.loss, 0, 0) = steps[i].loss;
        op.clip = steps[i].clip;
        op.correction1 = 1 - powf(0.75F, (float)i + 1);
        op.correction2 = 1 - powf(0.875F, (float)i + 1);
        cpu->adamw(device, &op);
    }
    foreach (r, c, start) {
        double p = AT(start, r, c), m = 0, v = 0;
        for (int i = 0; i < PT_COUNT(steps); i += 2) {
            double g = (double)AT(op.gradient, r, c) * steps[i].factor;
            m += (g - m) / 4;
            v += (g * g - v) / 8;
            p = p * 0.95 -
                0.1 * m / (1 - pow(0.75, i + 1)) / (sqrt(v / (1 - pow(0.875, i + 1))) + 0.01);
        }
        assert_near(AT(op.master, r, c), p, 1e-6);
        assert_true(AT(op.weights, r, c) == AT(op.master, r, c));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_are_filled_copied_and_added),
#ifdef __SSE2__
        cmocka_unit_test(subnormals_are_flushed_in_operations_alone),
#endif
        cmocka_unit_test(long_sums_lose_nothing),
        cmocka_unit_test(matrices_multiply_in_every_mode),
        cmocka_unit_test(groups_multiply_by_their_own_weights),
        cmocka_unit_test(groups_have_their_own_biases),
        cmocka_unit_test(groups_can_add_and_leave_rows_out),
        cmocka_unit_test(adamw_follows_pytorch),
        cmocka_unit_test(compact_moments_keep_small_updates),
        cmocka_unit_test(a_master_weight_is_its_two_halves_exactly),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
