/* When a run stops for its time limit. */
#include <math.h>

#include "common/arithmetic.h"
#include "tests/common/unit.h"
#include "worker/train/stop.h"

static void every_form_of_the_time_left_is_read(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        double seconds;
    } cases[] = {{"0:07", 7},       {"59:08", 3548},
                 {"1:00:09", 3609}, {"12-03:04:05", 1047845},
                 {"INVALID", 0},    {"UNLIMITED", INFINITY}};
    static const char *const others[] = {"NOT_SET", "",      "7",      "1:",         "1:2:3:4",
                                         "1:2-3",   "-1:00", "1-2:03", "1-2-3:04:05"};
    double seconds;
    for (int i = 0; i < PT_COUNT(cases); i++) {
        assert_true(pt_time_left_parse(cases[i].text, &seconds));
        assert_true(seconds == cases[i].seconds);
    }
    for (int i = 0; i < PT_COUNT(others); i++)
        assert_false(pt_time_left_parse(others[i], &seconds));
}

static void the_margin_suits_the_job_and_its_saves(void **state)
{
    (void)state;
    static const struct {
        double given, allowed, longest_save, margin;
    } cases[] = {
        {-1, 86400, 10, 300}, {-1, 86400, 200, 600}, {-1, 60, 0, 15},  {-1, 60, 10, 30},
        {50, 60, 0, 50},      {0, 86400, 200, 0},    {600, 60, 0, 30},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_stop stop = {.margin = cases[i].given, .began = 1000};
        double end = stop.began + cases[i].allowed;
        assert_true(pt_stop_latest(&stop, end, cases[i].longest_save) == end - cases[i].margin);
        assert_true(isinf(pt_stop_latest(&stop, INFINITY, cases[i].longest_save)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_the_time_left_is_read),
        cmocka_unit_test(the_margin_suits_the_job_and_its_saves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
