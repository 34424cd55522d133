#include "tests/unit/unit.h"

#include "common/arithmetic.h"
#include "common/dtype.h"
#include "common/text.h"

static void numbers_are_read_whole(void **state)
{
    (void)state;
    int64_t integer = 0;
    double real = 0;
    assert_true(pt_parse_integer("012", 1, 20, &integer));
    assert_int_equal(integer, 12);
    const char *bad[] = {"", "2x", "1.5", "21", "0", "99999999999999999999"};
    for (int i = 0; i < PT_COUNT(bad); i++)
        assert_false(pt_parse_integer(bad[i], 1, 20, &integer));
    assert_true(pt_parse_real("3e-4", &real) && real == 3e-4);
    assert_false(pt_parse_real("nan", &real));
    assert_false(pt_parse_real("0,1", &real));
}

static void misspellings_find_their_name(void **state)
{
    (void)state;
    const char *names[] = {"dp", "tp", "timeout"};
    assert_string_equal(pt_nearest_name("pt", names, 3), "tp");
    assert_string_equal(pt_nearest_name("Timout", names, 3), "timeout");
    assert_null(pt_nearest_name("banana", names, 3));
}

static void divisors_read_as_a_sentence(void **state)
{
    (void)state;
    char text[64];
    assert_string_equal(pt_format_divisors(text, sizeof text, 8), "1, 2, 4 or 8");
    assert_string_equal(pt_format_divisors(text, sizeof text, 1), "1");
}

static void errors_stay_plain_text(void **state)
{
    (void)state;
    struct pt_error error;
    assert_int_equal(pt_refuse(&error, "no %s", "\033[2J"), -1);
    pt_error_prefix(&error, "line %d", 3);
    assert_string_equal(error.message, "line 3: no ?[2J");
    assert_int_equal(error.status, PT_BAD_INPUT);
}

static void bf16_rounds_ties_to_even(void **state)
{
    (void)state;
    assert_int_equal(pt_bf16_from_float(1.0F + 0x1p-8F), 0x3f80);
    assert_int_equal(pt_bf16_from_float(1.0F + 0x3p-8F), 0x3f82);
    assert_true(pt_bf16_to_float(0xc040) == -3.0F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_whole),
        cmocka_unit_test(misspellings_find_their_name),
        cmocka_unit_test(divisors_read_as_a_sentence),
        cmocka_unit_test(errors_stay_plain_text),
        cmocka_unit_test(bf16_rounds_ties_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
