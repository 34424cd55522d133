/* The table of types, and conversion to and from 32-bit words. */
#include "tests/common/unit.h"

#include "common/dtype.h"

static void only_floating_types_are_parsed(void **state)
{
    (void)state;
    assert_int_equal(pt_dtype_parse("BFloat16"), PT_BF16);
    assert_int_equal(pt_dtype_parse("fp32"), PT_FP32);
    assert_int_equal(pt_dtype_parse("int32"), PT_NO_DTYPE);
    assert_int_equal(pt_dtype_parse(""), PT_NO_DTYPE);
}

static void a_missing_type_is_not_as_large_as_fp32(void **state)
{
    (void)state;
    assert_int_equal(pt_dtype_size(PT_NO_DTYPE), 0);
    assert_int_equal(pt_dtype_size(PT_BF16), 2);
    assert_int_equal(pt_dtype_size(PT_INT32), 4);
}

static void narrowing_and_widening_in_place_only_round(void **state)
{
    (void)state;
    float values[] = {1 + 0x1p-8F, -2, 1 + 0x3p-8F};
    const float rounded[] = {1, -2, 1 + 0x1p-6F};
    pt_dtype_narrow(PT_BF16, values, 3);
    assert_memory_equal(values, ((uint16_t[]){0x3f80, 0xc000, 0x3f82}), 3 * sizeof(uint16_t));
    pt_dtype_widen(PT_BF16, values, 3);
    assert_memory_equal(values, rounded, sizeof rounded);
    pt_dtype_narrow(PT_FP32, values, 3);
    assert_memory_equal(values, rounded, sizeof rounded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_floating_types_are_parsed),
        cmocka_unit_test(a_missing_type_is_not_as_large_as_fp32),
        cmocka_unit_test(narrowing_and_widening_in_place_only_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
