/* The narrow types against their definitions. tests/peers/narrow.py has torchao's bits. */
#include <string.h>

#include "kernels/narrow.h"
#include "tests/kernels/cpu/matrix.h"

static struct pt_narrow room_for(struct pt_narrow_format format, int64_t rows, int64_t cols)
{
    int64_t floats = pt_narrow_layout_of(format, rows, cols).bytes / 4;
    return pt_narrow_at(dense(1, floats).data, format, rows, cols);
}

/* x, or its transpose, as the operand would have it: an identity matrix is exact in every type. */
static struct pt_tensor as_operand(struct pt_tensor x, enum pt_recipe recipe,
                                   enum pt_matmul_operand operand, struct pt_rounding rounding)
{
    struct pt_narrow_format format = pt_recipes[recipe].formats[operand], plain = format;
    bool transposed = pt_is_transposed(operand);
    int64_t rows = transposed ? x.cols : x.rows, cols = transposed ? x.rows : x.cols;
    struct pt_tensor identity = dense(cols, cols);
    struct pt_quantize op = {.x = x, .rounding = rounding};
    plain.stochastic = false;
    foreach (r, c, identity)
        AT(identity, r, c) = (float)(r == c);
    struct pt_narrow_matmul matmul = {dense(rows, cols), room_for(format, rows, cols),
                                      .b = room_for(plain, cols, cols)};
    *(transposed ? &op.transposed : &op.out) = matmul.a;
    cpu->quantize(device, &op);
    cpu->quantize(device, &(struct pt_quantize){.transposed = matmul.b, .x = identity});
    cpu->narrow_matmul(device, &matmul);
    return matmul.out;
}

static void every_code_rounds_to_itself_and_ties_go_to_even(void **state)
{
    (void)state;
    const uint32_t largest_codes[] = {[PT_E4M3] = 0x7e, [PT_E5M2] = 0x7b, [PT_E2M1] = 7};
    const float smallest[] = {[PT_E4M3] = 0x1p-9F, [PT_E5M2] = 0x1p-16F, [PT_E2M1] = 0.5F};
    for (enum pt_minifloat i = PT_E4M3; i <= PT_E2M1; i++) {
        struct pt_minifloat_info type = pt_minifloat_info_of(i);
        assert_true(pt_minifloat_value(type, 1) == smallest[i]);
        assert_true(pt_minifloat_value(type, largest_codes[i]) == type.largest);
        assert_int_equal(pt_minifloat_nearest(type, 1e30F), largest_codes[i]);
        for (uint32_t code = 0; code < largest_codes[i]; code++) {
            float value = pt_minifloat_value(type, code);
            float half = (value + pt_minifloat_value(type, code + 1)) / 2;
            assert_int_equal(pt_minifloat_nearest(type, -value), code | 1U << (type.bits - 1));
            assert_int_equal(pt_minifloat_nearest(type, half), code + code % 2);
            assert_int_equal(pt_minifloat_nearest(type, nextafterf(half, 0)), code);
            assert_int_equal(pt_minifloat_nearest(type, nextafterf(half, 1e9F)), code + 1);
            assert_int_equal(pt_minifloat_stochastic(type, value, 0xffff), code);
            assert_int_equal(pt_minifloat_stochastic(type, half, 0x7fff), code);
            assert_int_equal(pt_minifloat_stochastic(type, half, 0x8000), code + 1);
        }
    }
}

static void each_operand_is_within_its_rounding(void **state)
{
    (void)state;
    const double bounds[] = {[PT_E4M3] = 0.035, [PT_E5M2] = 0.07, [PT_E2M1] = 0.2};
    struct pt_tensor x = matrix(135, 150);
    for (enum pt_recipe recipe = PT_FP8; recipe < PT_RECIPES; recipe++) {
        for (enum pt_matmul_operand operand = 0; operand < PT_MATMUL_OPERANDS; operand++) {
            struct pt_tensor got =
                as_operand(x, recipe, operand, (struct pt_rounding){.length = 9});
            double error = 0, size = 0;
            foreach (r, c, x) {
                error += pow(
                    AT(x, r, c) - (pt_is_transposed(operand) ? AT(got, c, r) : AT(got, r, c)), 2);
                size += pow(AT(x, r, c), 2);
            }
            assert_true(sqrt(error / size) < bounds[pt_recipes[recipe].formats[operand].element]);
            assert_true(sqrt(error / size) > 0.01);
        }
    }
}

static void stochastic_rounding_keeps_the_mean(void **state)
{
    (void)state;
    struct pt_tensor x = dense(4096, 16);
    foreach (r, c, x)
        AT(x, r, c) = c == 15 ? 6 : 0.37F * (float)c;
    struct pt_tensor got = as_operand(x, PT_NVFP4, PT_GRADIENT, (struct pt_rounding){.length = 64});
    for (int c = 0; c < x.cols; c++) {
        double sum = 0;
        for (int r = 0; r < x.rows; r++)
            sum += AT(got, r, c);
        assert_near(sum / (double)x.rows, AT(x, 0, c), 0.015);
    }
}

/* The second half of the second sequence, and of the columns, as another rank would hold them. */
static void stochastic_rounding_follows_the_place_in_the_whole(void **state)
{
    (void)state;
    struct pt_tensor x = matrix(64, 64), part = pt_cols(pt_rows(x, 48, 16), 32, 32);
    struct pt_rounding whole = {.key = 5, .first_sample = 10, .length = 32};
    struct pt_rounding shard = {5, 11, {0, {0, 16}}, .length = 16, .runs = {{0, 32}}};
    AT(part, 0, 0) = 100; /* so that both have one tensor scale */
    struct pt_tensor all = as_operand(x, PT_NVFP4, PT_GRADIENT, whole);
    struct pt_tensor got = as_operand(part, PT_NVFP4, PT_GRADIENT, shard);
    shard.first_sample++;
    struct pt_tensor later = as_operand(part, PT_NVFP4, PT_GRADIENT, shard);
    foreach (r, c, got)
        assert_true(AT(got, r, c) == AT(all, 48 + r, 32 + c));
    assert_memory_not_equal(got.data, later.data, pt_tensor_bytes(got));
}

/* Two ranks' tokens in two chunks. */
static void stochastic_rounding_follows_a_token_through_chunks(void **state)
{
    (void)state;
    const int64_t homes[] = {0, 32, 16, 48};
    struct pt_tensor x = matrix(64, 32), gathered = dense(64, 32);
    struct pt_rounding rounding = {.key = 5, .length = 32};
    foreach (r, c, x)
        AT(gathered, r, c) = AT(x, homes[r / 16] + r % 16, c);
    struct pt_tensor wanted = as_operand(x, PT_NVFP4, PT_GRADIENT, rounding);
    rounding.order = (struct pt_gathered_order){2, 2, 16};
    struct pt_tensor got = as_operand(gathered, PT_NVFP4, PT_GRADIENT, rounding);
    foreach (r, c, got)
        assert_true(AT(got, r, c) == AT(wanted, homes[r / 16] + r % 16, c));
}

static void zeros_stay_zeros_and_what_is_not_finite_is_not_lost(void **state)
{
    (void)state;
    const float values[] = {0, INFINITY, NAN};
    for (enum pt_recipe recipe = PT_FP8; recipe < PT_RECIPES; recipe++) {
        for (int i = 0; i < PT_COUNT(values); i++) {
            struct pt_tensor x = dense(3, 40);
            memset(x.data, 0, pt_tensor_bytes(x));
            AT(x, 1, 35) = values[i];
            struct pt_tensor got = as_operand(x, recipe, PT_INPUT, (struct pt_rounding){0});
            assert_true(i ? isnan(AT(got, 1, 35)) : AT(got, 1, 35) == 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_rounds_to_itself_and_ties_go_to_even),
        cmocka_unit_test(each_operand_is_within_its_rounding),
        cmocka_unit_test(stochastic_rounding_keeps_the_mean),
        cmocka_unit_test(stochastic_rounding_follows_the_place_in_the_whole),
        cmocka_unit_test(stochastic_rounding_follows_a_token_through_chunks),
        cmocka_unit_test(zeros_stay_zeros_and_what_is_not_finite_is_not_lost),
    };
    return run_on_each_isa(tests, PT_COUNT(tests));
}
