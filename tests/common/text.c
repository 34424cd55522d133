#include "tests/common/unit.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/dtype.h"
#include "common/error.h"
#include "common/json.h"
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
    assert_string_equal(pt_format_divisors(text, sizeof text, 9), "1, 3 or 9");
    assert_string_equal(pt_format_divisors(text, sizeof text, INT32_MAX), "1 or 2147483647");
}

static void errors_stay_plain_text(void **state)
{
    (void)state;
    struct pt_error error;
    assert_int_equal(pt_refuse(&error, "no %s", "\033[2J"), -1);
    pt_error_prefix(&error, "line %d", 3);
    assert_string_equal(error.message, "line 3: no ?[2J");
    assert_int_equal(error.status, PT_BAD_INPUT);

    const int room = sizeof error.message - 1;
    pt_error_set(&error, PT_FAILED, "%*s", room + 1, "é");
    assert_string_equal(error.message + room - 2, " ?");
}

static void only_what_is_not_plain_is_replaced(void **state)
{
    (void)state;
    static const struct {
        const char *text, *plain;
    } cases[] = {
        {"nœud-节点-🖥 عقدة", "nœud-节点-🖥 عقدة"},
        {"\xc2\xa0 \xe2\x80\x8c \xf4\x8f\xbf\xbf", "\xc2\xa0 \xe2\x80\x8c \xf4\x8f\xbf\xbf"},
        {"\033]0;x\a\r\n\t\x7f", "?]0;x?????"},
        {"\x9b-\xc2\x9b-\xc2\x85", "?-?-?"},                       /* C1, raw and encoded */
        {"\xe2\x80\xae-\xe2\x80\xac-\xe2\x80\x8f", "?-?-?"},       /* direction */
        {"\xe2\x81\xa6-\xe2\x81\xa9-\xd8\x9c", "?-?-?"},           /* likewise */
        {"\xe2\x80\xa8", "?"},                                     /* a line separator */
        {"\xc0\x9b \xe0\x80\xaf \xf0\x8f\xbf\xbf", "?? ??? ????"}, /* overlong */
        {"\xed\xa0\x80 \xf4\x90\x80\x80 \xff", "??? ???? ?"},      /* no characters */
        {"caf\xe9 \xe8\x8a\" \xf0\x9f\x96", "caf? ??\" ???"},      /* cut short */
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        char text[64] = "";
        pt_append(text, sizeof text, "%s", cases[i].text);
        assert_string_equal(pt_make_plain(text), cases[i].plain);
        assert_string_equal(pt_make_plain(text), cases[i].plain);
    }
    assert_int_equal(pt_text_width("nœud"), 4);
}

static void each_output_quotes_in_its_own_way(void **state)
{
    (void)state;
    const char name[] = "é\"'\\\n\xc2\x9b\xff";
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_t *string = pt_json_text(name);
    json_dumpf(string, out, JSON_ENCODE_ANY);
    json_decref(string);
    pt_put_shell_word(out, name, strlen(name));
    pt_put_shell_word(out, name, 1);
    pt_put_shell_word(out, "", 0);
    pt_put_shell_word(out, "a/b c", 3);
    pt_print_line(out, "%5000s", name);
    fclose(out);
    const char start[] = "\"é\\\"'\\\\??"
                         "?\"$'é\"\\x27\\x5c\\x0a\\xc2\\x9b\\xff'$'\\xc3'$''a/b ";
    const char end[] = " é\"'\\???\n";
    assert_memory_equal(text, start, strlen(start));
    assert_true(size > 5000 && pt_ends_with(text, end));
    free(text);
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
        cmocka_unit_test(only_what_is_not_plain_is_replaced),
        cmocka_unit_test(each_output_quotes_in_its_own_way),
        cmocka_unit_test(bf16_rounds_ties_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
