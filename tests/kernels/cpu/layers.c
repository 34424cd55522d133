/*
 * The cpu backend's norms, RoPE, activations and dropout against plain formulas in double
 * precision, and each backward pass against finite differences of those formulas.
 */
#include "tests/kernels/cpu/matrix.h"

static double norm_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_norm *op = operation;
    double mean = 0, variance = 0, cols = (double)op->x.cols;
    for (int64_t i = 0; op->kind == PT_LAYER_NORM && i < op->x.cols; i++)
        mean += AT(op->x, r, i) / cols;
    for (int64_t i = 0; i < op->x.cols; i++)
        variance += (AT(op->x, r, i) - mean) * (AT(op->x, r, i) - mean) / cols;
    return (AT(op->x, r, c) - mean) / sqrt(variance + op->epsilon) *
               ((double)op->zero_centered + AT(op->weight, 0, c)) +
           (op->bias.data ? AT(op->bias, 0, c) : 0);
}

static void norms_and_their_gradients(void **state)
{
    (void)state;
    for (int mode = 0; mode < 4; mode++) {
        bool layer = mode & 1;
        struct pt_norm op = {layer ? PT_LAYER_NORM : PT_RMS_NORM,
                             0.01F,
                             matrix(3, 131),
                             matrix(3, 131),
                             .stats = matrix(3, 2),
                             .weight = matrix(1, 131),
                             .zero_centered = mode & 2};
        if (layer)
            op.bias = matrix(1, 131);
        cpu->norm(device, &op);
        assert_formula(op.out, norm_formula, &op, 1e-6);

        struct loss loss = {norm_formula, &op, matrix(3, 131)};
        struct pt_tensor dx = copy_of(loss.dout), residual = matrix(3, 131);
        struct pt_norm_backward back = {op.kind,
                                        dx,
                                        .dout = dx,
                                        op.x,
                                        op.stats,
                                        op.weight,
                                        zeros(1, 131),
                                        zeros(1, 131),
                                        .zero_centered = op.zero_centered};
        cpu->norm_backward(device, &back);
        assert_gradient(dx, op.x, &loss);
        assert_gradient(back.dweight, op.weight, &loss);
        if (op.bias.data)
            assert_gradient(back.dbias, op.bias, &loss);

        struct pt_tensor once = copy_of(back.dweight);
        back.dout = loss.dout;
        back.dx = back.residual = copy_of(residual);
        cpu->norm_backward(device, &back);
        foreach (r, c, dx) {
            assert_near(AT(back.dx, r, c), AT(dx, r, c) + AT(residual, r, c), 1e-6);
            assert_near(AT(back.dweight, 0, c), 2 * AT(once, 0, c), 1e-6);
        }
    }
}

static void a_branch_is_added_before_the_norm(void **state)
{
    (void)state;
    struct pt_norm op = {PT_LAYER_NORM,  0.01F,          matrix(3, 131),
                         matrix(3, 131), matrix(3, 131), matrix(3, 131),
                         matrix(3, 2),   matrix(1, 131), .bias = matrix(1, 131)};
    cpu->norm(device, &op);
    foreach (r, c, op.sum)
        assert_true(AT(op.sum, r, c) == AT(op.x, r, c) + AT(op.branch, r, c));
    op.x = op.sum;
    assert_formula(op.out, norm_formula, &op, 1e-6);
}

static int64_t table_row(struct pt_tensor table, struct pt_tensor positions, int64_t r)
{
    return positions.data ? ((int32_t *)positions.data)[r] : r % table.rows;
}

static double rope_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_rope *op = operation;
    int64_t half = op->table.cols / 2, position = table_row(op->table, op->positions, r);
    double partner = c / half % 2 ? AT(op->x, r, c - half) : -AT(op->x, r, c + half);
    return (double)AT(op->x, r, c) * AT(op->table, position, c % half) +
           partner * AT(op->table, position, half + c % half);
}

static void rope_and_its_gradient(void **state)
{
    (void)state;
    int32_t restarting[] = {0, 1, 0, 0, 1, 2};
    const struct pt_tensor positions[] = {{0}, pt_tensor_at(restarting, PT_INT32, 1, 6)};
    for (int i = 0; i < PT_COUNT(positions); i++) {
        struct pt_rope op = {matrix(6, 114), matrix(3, 38), .positions = positions[i]};
        struct loss loss = {rope_formula, &op, matrix(6, 114)};
        struct pt_tensor out = copy_of(op.x), dx = copy_of(loss.dout);
        cpu->rope(device, &(struct pt_rope){out, op.table, false, .positions = op.positions});
        assert_formula(out, rope_formula, &op, 1e-6);
        cpu->rope(device, &(struct pt_rope){dx, op.table, true, .positions = op.positions});
        assert_gradient(dx, op.x, &loss);
    }
}

/* Heads of 50, of which 22 turn. */
static double partial_rope_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_rope *op = operation;
    int64_t i = c % 50 - op->first;
    if (i < 0 || i >= 22)
        return AT(op->x, r, c);
    int64_t pair = op->interleaved ? i / 2 : i % 11, apart = op->interleaved ? 1 : 11;
    bool second = op->interleaved ? i % 2 : i >= 11;
    double partner = second ? AT(op->x, r, c - apart) : -AT(op->x, r, c + apart);
    return (double)AT(op->x, r, c) * AT(op->table, r % 3, pair) +
           partner * AT(op->table, r % 3, 11 + pair);
}

static void rope_turns_part_of_a_head_in_either_pairing(void **state)
{
    (void)state;
    for (int mode = 0; mode < 6; mode++) {
        struct pt_rope op = {matrix(6, 150), matrix(3, 22), .head_dim = 50, .first = mode / 2 * 14,
                             .interleaved = mode % 2};
        struct loss loss = {partial_rope_formula, &op, matrix(6, 150)};
        struct pt_rope forward = op, backward = op;
        forward.x = copy_of(op.x);
        cpu->rope(device, &forward);
        assert_formula(forward.x, partial_rope_formula, &op, 1e-6);
        backward.x = copy_of(loss.dout);
        backward.inverse = true;
        cpu->rope(device, &backward);
        assert_gradient(backward.x, op.x, &loss);
    }
}

static double qk_norm_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_qk_norm *op = operation;
    int64_t size = op->weight.cols, half = size / 2, i = c % size;
    struct pt_norm head = {PT_RMS_NORM, op->epsilon, .x = pt_cols(op->saved, c - i, size),
                           .weight = op->weight, .zero_centered = op->zero_centered};
    if (!op->table.data)
        return norm_formula(&head, r, i);
    int64_t position = table_row(op->table, op->positions, r);
    double partner =
        i < half ? -norm_formula(&head, r, i + half) : norm_formula(&head, r, i - half);
    int64_t pair = i < half ? i : i - half;
    return norm_formula(&head, r, i) * AT(op->table, position, pair) +
           partner * AT(op->table, position, half + pair);
}

static void qk_norm_and_its_gradients(void **state)
{
    (void)state;
    /* Rows, heads and their size; then whether it is zero-centered, and whether it has no table. */
    static const int64_t shapes[][5] = {{36, 3, 6}, {2, 2, 134}, {5, 2, 22, 1}, {5, 2, 22, 0, 1}};
    int32_t swapped[] = {1, 0};
    for (int i = 0; i < PT_COUNT(shapes); i++) {
        int64_t rows = shapes[i][0], size = shapes[i][2], cols = shapes[i][1] * size;
        struct pt_qk_norm op = {0.01F,
                                matrix(rows, cols),
                                matrix(2, size),
                                matrix(rows, cols),
                                .weight = matrix(1, size),
                                .zero_centered = shapes[i][3]};
        if (shapes[i][4])
            op.table = (struct pt_tensor){0};
        if (rows == 2)
            op.positions = pt_tensor_at(swapped, PT_INT32, 1, 2);
        struct pt_tensor input = copy_of(op.x);
        cpu->qk_norm(device, &op);
        assert_same(op.saved, input, 0);
        assert_formula(op.x, qk_norm_formula, &op, 1e-6);

        struct loss loss = {qk_norm_formula, &op, matrix(rows, cols)};
        struct pt_qk_norm_backward back = {op, matrix(1, size)};
        struct pt_tensor before = copy_of(back.dweight);
        back.forward.x = copy_of(loss.dout);
        cpu->qk_norm_backward(device, &back);
        foreach (r, c, before)
            AT(back.dweight, r, c) -= AT(before, r, c);
        assert_gradient(back.forward.x, op.saved, &loss);
        assert_gradient(back.dweight, op.weight, &loss);
    }
}

static void scale_multiplies_even_in_place(void **state)
{
    (void)state;
    struct pt_scale op = {matrix(3, 20011), matrix(3, 20011), -0.3F};
    cpu->scale(device, &op);
    foreach (r, c, op.x)
        assert_near(AT(op.out, r, c), (double)op.factor * AT(op.x, r, c), 1e-7);
    cpu->scale(device, &(struct pt_scale){op.x, op.x, op.factor});
    assert_same(op.x, op.out, 0);
}

static double row_dots_formula(const void *operation, int64_t r, int64_t c)
{
    (void)c;
    const struct pt_row_dots *op = operation;
    double sum = 0;
    for (int64_t i = 0; i < op->a.cols; i++)
        sum += (double)AT(op->a, r, i) * AT(op->b, r, i) *
               (op->weight.data ? AT(op->weight, 0, i) : 1);
    return op->factor * sum;
}

static void row_dots_fill_one_column(void **state)
{
    (void)state;
    struct pt_tensor table = matrix(5, 3), before = copy_of(table), a = matrix(5, 131);
    const struct pt_row_dots ops[] = {
        {pt_cols(table, 0, 1), a, a, .factor = 0.25F},
        {pt_cols(table, 2, 1), a, matrix(5, 131), matrix(1, 131), -3},
    };
    for (int i = 0; i < PT_COUNT(ops); i++) {
        cpu->row_dots(device, &ops[i]);
        assert_formula(ops[i].out, row_dots_formula, &ops[i], 1e-6);
    }
    assert_same(pt_cols(table, 1, 1), pt_cols(before, 1, 1), 0);
}

/* Each row's mean of a * b * weight, summed over two slices as tensor parallelism would. */
static struct pt_tensor mean_over_slices(struct pt_tensor a, struct pt_tensor b,
                                         struct pt_tensor weight, const int64_t bounds[3])
{
    struct pt_tensor means = matrix(a.rows, 2), first = pt_cols(means, 0, 1);
    for (int i = 0; i < 2; i++) {
        int64_t col = bounds[i], cols = bounds[i + 1] - col;
        struct pt_row_dots op = {pt_cols(means, i, 1), pt_cols(a, col, cols), pt_cols(b, col, cols),
                                 .factor = 1 / (float)a.cols};
        if (weight.data)
            op.weight = pt_cols(weight, col, cols);
        cpu->row_dots(device, &op);
    }
    cpu->add(device, &(struct pt_add){first, first, pt_cols(means, 1, 1)});
    return first;
}

static void sliced_norms_make_up_the_whole_norm_and_its_gradients(void **state)
{
    (void)state;
    static const int64_t bounds[] = {0, 7, 140};
    struct pt_norm whole = {PT_RMS_NORM, 0.01F, .x = matrix(3, 140), .weight = matrix(1, 140)};
    struct loss loss = {norm_formula, &whole, matrix(3, 140)};
    struct pt_tensor out = copy_of(whole.x), saved = matrix(3, 140), dx = copy_of(loss.dout);
    struct pt_tensor dweight = matrix(1, 140), before = copy_of(dweight);
    struct pt_tensor squares = mean_over_slices(out, out, (struct pt_tensor){0}, bounds);
    struct pt_tensor slopes = mean_over_slices(dx, out, whole.weight, bounds);
    for (int i = 0; i < 2; i++) {
        int64_t col = bounds[i], cols = bounds[i + 1] - col;
        struct pt_sliced_norm op = {whole.epsilon, pt_cols(out, col, cols),
                                    pt_cols(saved, col, cols), pt_cols(whole.weight, col, cols),
                                    squares};
        cpu->sliced_norm(device, &op);
        op.x = pt_cols(dx, col, cols);
        cpu->sliced_norm_backward(
            device, &(struct pt_sliced_norm_backward){op, slopes, pt_cols(dweight, col, cols)});
    }
    assert_same(saved, whole.x, 0);
    assert_formula(out, norm_formula, &whole, 1e-6);
    foreach (r, c, before)
        AT(dweight, r, c) -= AT(before, r, c);
    assert_gradient(dx, whole.x, &loss);
    assert_gradient(dweight, whole.weight, &loss);
}

static double activation_formula(const void *operation, int64_t r, int64_t c)
{
    const struct pt_activation *op = operation;
    double x = AT(op->x, r, c), up = op->x.cols > op->out.cols ? AT(op->x, r, op->out.cols + c) : 1;
    if (op->function.kind == PT_SILU)
        return x / (1 + exp(-x)) * up;
    if (op->function.kind == PT_GELU_TANH)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) * up;
    if (op->function.kind == PT_GELU_ERF)
        return x / 2 * (1 + erf(x / sqrt(2))) * up;
    double limit = op->function.limit, gate = fmin(AT(op->x, r, 2 * c), limit);
    up = fmax(-limit, fmin(AT(op->x, r, 2 * c + 1), limit));
    return gate / (1 + exp(-op->function.alpha * gate)) * (up + 1);
}

static void activations_and_their_gradients(void **state)
{
    (void)state;
    for (int kind = PT_SILU; kind <= PT_CLAMPED_SWIGLU; kind++) {
        for (int gated = kind == PT_CLAMPED_SWIGLU; gated < 2; gated++) {
            struct pt_activation op = {
                {kind, 1.702, 2.5}, matrix(3, 37), scaled(matrix(3, gated ? 74 : 37), 4)};
            AT(op.x, 0, 0) = -1000;
            AT(op.x, 2, 36) = 1000;
            cpu->activation(device, &op);
            assert_formula(op.out, activation_formula, &op, 1e-6);
            struct loss loss = {activation_formula, &op, matrix(3, 37)};
            struct pt_activation_backward back = {op.function, copy_of(op.x), loss.dout, op.x};
            cpu->activation_backward(device, &back);
            assert_gradient(back.dx, op.x, &loss);
        }
    }
}

/* The values are PyTorch's. */
static void a_clamp_passes_the_gradient_at_its_limit_and_passes_nan(void **state)
{
    (void)state;
    float x[] = {2, 2, 2, -2, 2.001F, 2.001F, NAN, 0, 1, NAN}, dout[] = {1, 1, 1, 1, 1}, dx[10],
          out[5];
    static const double wanted[] = {3.2214461, 1.9356586, -1.0738154, 1.9356586, 0, 0};
    struct pt_activation op = {{PT_CLAMPED_SWIGLU, 1.702, 2},
                               pt_tensor_at(out, PT_FP32, 1, 5),
                               pt_tensor_at(x, PT_FP32, 1, 10)};
    cpu->activation(device, &op);
    assert_true(isnan(out[3]) && isnan(out[4]));
    cpu->activation_backward(
        device, &(struct pt_activation_backward){op.function, pt_tensor_at(dx, PT_FP32, 1, 10),
                                                 pt_tensor_at(dout, PT_FP32, 1, 5), op.x});
    for (int i = 0; i < PT_COUNT(wanted); i++)
        assert_near(dx[i], wanted[i], 1e-6);
}

/* A rank holds rows 2 to 4 and 15 to 17 of samples 6 and 7, less its first row. */
static void dropout_follows_the_sample_and_the_place(void **state)
{
    (void)state;
    struct pt_dropout whole = {matrix(60, 131),
                               matrix(60, 131),
                               {.probability = 0.25F, .key = 9, .first_sample = 5},
                               .length = 20};
    cpu->dropout(device, &whole);
    int kept = 0;
    foreach (r, c, whole.x) {
        kept += AT(whole.out, r, c) != 0;
        if (AT(whole.out, r, c) != 0)
            assert_near(AT(whole.out, r, c), AT(whole.x, r, c) / 0.75, 1e-6);
    }
    assert_near(kept / (60 * 131.0), 0.75, 0.025);

    static const int rows[] = {23, 24, 35, 36, 37, 42, 43, 44, 55, 56, 57};
    struct pt_tensor x = matrix(PT_COUNT(rows), 131);
    foreach (r, c, x)
        AT(x, r, c) = AT(whole.x, rows[r], c);
    cpu->dropout(device, &(struct pt_dropout){x, x, {0.25F, 9, 6, {3, {2, 12}}}, 1, 6});
    foreach (r, c, x)
        assert_true(AT(x, r, c) == AT(whole.out, rows[r], c));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_and_their_gradients),
        cmocka_unit_test(a_branch_is_added_before_the_norm),
        cmocka_unit_test(rope_and_its_gradient),
        cmocka_unit_test(rope_turns_part_of_a_head_in_either_pairing),
        cmocka_unit_test(qk_norm_and_its_gradients),
        cmocka_unit_test(scale_multiplies_even_in_place),
        cmocka_unit_test(row_dots_fill_one_column),
        cmocka_unit_test(sliced_norms_make_up_the_whole_norm_and_its_gradients),
        cmocka_unit_test(activations_and_their_gradients),
        cmocka_unit_test(a_clamp_passes_the_gradient_at_its_limit_and_passes_nan),
        cmocka_unit_test(dropout_follows_the_sample_and_the_place),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
