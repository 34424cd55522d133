/* The option parser, the table printer and the JSON writer. */
#include "tests/common/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/json.h"
#include "common/options.h"
#include "common/table.h"

enum color { UNSAID, RED, GREEN, BLUE };

struct values {
    bool json;
    const char *node, *sweep;
    int ranks, files;
    int64_t seed;
    double rate;
    enum color color;
};

static int count_files(const struct pt_option_value *value, void *member, struct pt_error *error)
{
    (void)error;
    *(int *)member += 1 + value->more_count;
    return 0;
}

#define AT(member) PT_OPTION_AT(struct values, member)

static const char *const colors[] = {[RED] = "red", [GREEN] = "green", [BLUE] = "blue"};
static const struct pt_option options[] = {
    {"--json", NULL, "", AT(json), .resettable = true},
    {"--node", "WHAT", "", AT(node)},
    {"--nodes", "FILE", "", AT(files), .take = count_files, .several = true},
    {"--ranks", "N", "", AT(ranks), .low = 1, .high = 8, .letter = 'n'},
    {"--seed", "N", "", AT(seed), .high = INT64_MAX, .resettable = true},
    {"--rate", "X", "", AT(rate), .most = 1},
    {"--color", "NAME", "", AT(color), .choices = colors, .low = RED, .high = BLUE},
    {"--sweep", "WHAT", "", AT(sweep), .implied = "all"},
};

static const struct values defaults = {.seed = 7};
static const struct pt_syntax lenient = {.options = options,
                                         .count = PT_COUNT(options),
                                         .takes_operands = true},
                              strict = {.options = options,
                                        .count = PT_COUNT(options),
                                        .strict = true,
                                        .defaults = &defaults};

static struct values values;
static struct pt_parsed parsed;

/* Returns the message, which is empty if all is well. */
static const char *parse(const struct pt_syntax *syntax, const char *line)
{
    static char words[256], *argv[16];
    static struct pt_error error;
    int argc = 0;
    snprintf(words, sizeof words, "command %s", line);
    for (char *rest = words; (argv[argc] = strsep(&rest, " "));)
        argc++;
    values = defaults;
    if (!pt_parse_options(syntax, argc, argv, &values, &parsed, &error))
        return "";
    assert_int_equal(error.status, PT_BAD_INPUT);
    return error.message;
}

static void values_are_read_in_every_spelling(void **state)
{
    (void)state;
    assert_string_equal(parse(&lenient, "--js --node=a=b -n4 --rate .5 --col GREEN --seed 9"), "");
    assert_true(values.json && values.ranks == 4 && values.rate == .5 && values.seed == 9);
    assert_int_equal(values.color, GREEN);
    assert_string_equal(values.node, "a=b");
    assert_int_equal(parsed.given, 0x7b);

    assert_string_equal(parse(&lenient, "--nodes a b --sweep -n 2 --nodes=c --node --json"), "");
    assert_true(values.files == 3 && values.ranks == 2 && !values.json);
    assert_string_equal(values.sweep, "all");
    assert_string_equal(values.node, "--json");
    assert_string_equal(parse(&lenient, "--sweep gpus --node="), "");
    assert_string_equal(values.sweep, "gpus");

    assert_string_equal(parse(&strict, "--seed 1 --json --seed=default --json=default"), "");
    assert_true(values.seed == 7 && !values.json);
}

static void operands_end_the_options(void **state)
{
    (void)state;
    assert_string_equal(parse(&lenient, "-n 1 srun --json"), "");
    assert_true(parsed.operand_count == 2 && !values.json);
    assert_string_equal(parse(&lenient, "-- --json"), "");
    assert_string_equal(parsed.operands[0], "--json");
    assert_string_equal(parse(&lenient, "- x"), "");
    assert_int_equal(parsed.operand_count, 2);
}

static void mistakes_are_explained(void **state)
{
    static const struct {
        const struct pt_syntax *syntax;
        const char *line, *message;
    } cases[] = {
        {&lenient, "--jsno=1", "unknown option --jsno; did you mean --json?"},
        {&lenient, "--nod a", "unknown option --nod; did you mean --node?"},
        {&lenient, "-x", "unknown option -x; --help lists them all"},
        {&lenient, "--json=1", "--json takes no value; leave out =1"},
        {&lenient, "--node", "--node needs a value, as in --node WHAT"},
        {&lenient, "-n9", "--ranks takes a whole number from 1 to 8, not \"9\""},
        {&lenient, "--seed -1", "--seed takes a whole number, 0 or more, not \"-1\""},
        {&lenient, "--rate nan", "--rate takes a number from 0 to 1, not \"nan\""},
        {&lenient, "--color x", "--color takes red, green or blue, not \"x\""},
        {&strict, "--jso", "unknown option --jso; did you mean --json?"},
        {&strict, "--node --json", "--node needs a value, as in --node WHAT"},
        {&strict, "--node=", "--node needs a value, as in --node WHAT"},
        {&strict, "--rate default", "--rate takes a number from 0 to 1, not \"default\""},
        {&strict, "-- x", "command takes no argument 'x'; --help lists its options"},
    };
    (void)state;
    for (int i = 0; i < PT_COUNT(cases); i++)
        assert_string_equal(parse(cases[i].syntax, cases[i].line), cases[i].message);
}

static char *printed(struct pt_table *table)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    assert_non_null(out);
    pt_table_print(table, out);
    fclose(out);
    return text;
}

static void tables_align_their_columns(void **state)
{
    (void)state;
    struct pt_table table = {0};
    pt_table_row(&table, "name|empty|>GiB|note");
    pt_table_row(&table, "%s||%d", "\xc3\xa9\033", 12345);
    table.column = 2;
    pt_table_row(&table, "%d|%s", 1, ">x|y");
    char *text = printed(&table);
    assert_string_equal(text, "  name    GiB  note\n  \xc3\xa9?    12345\n            1  >x|y\n");
    free(text);
}

static void tables_have_any_number_of_rows(void **state)
{
    (void)state;
    for (int uncut = 0; uncut < 2; uncut++) {
        struct pt_table table = {.flush_left = true, .uncut = uncut};
        for (int row = 0; row < 1000; row++) {
            pt_table_cell(&table, "%099d", row);
            pt_table_end_row(&table);
        }
        char *text = printed(&table);
        assert_int_equal(strlen(text), 1000 * (uncut ? 100 : PT_CELL_SIZE));
        assert_int_equal(strstr(text, "0...\n") == NULL, uncut);
        free(text);
    }
}

static void json_is_valid_whatever_it_holds(void **state)
{
    (void)state;
    struct pt_error error;
    json_t *list = pt_json_append(json_array(), pt_json_number(NAN));
    list = pt_json_append(list, pt_json_positive(INFINITY));
    list = pt_json_append(list, pt_json_text("a\xff\n"));
    char *text = pt_json_format(pt_json_set(json_object(), "x", list), JSON_COMPACT, &error);
    assert_string_equal(text, "{\"x\":[null,null,\"a??\"]}\n");
    free(text);

    list = pt_json_append(pt_json_append(json_array(), NULL), json_integer(1));
    assert_int_equal(pt_json_print(stdout, pt_json_set(json_object(), "x", list), 0, &error), -1);
    assert_non_null(strstr(error.message, "out of host memory"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_in_every_spelling),
        cmocka_unit_test(operands_end_the_options),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(tables_align_their_columns),
        cmocka_unit_test(tables_have_any_number_of_rows),
        cmocka_unit_test(json_is_valid_whatever_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
