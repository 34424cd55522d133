#include "tests/topology/properties.h"

#include <stdlib.h>

#include "common/text.h"

enum { MOST_PROPERTIES = 16, ENOUGH_CASES = 100 };

struct progress {
    const struct property *property;
    int64_t seed; /* of the case under way; 0 outside one */
};

static int64_t setting(const char *name, int64_t usual)
{
    const char *text = getenv(name);
    if (text && !pt_parse_integer(text, 1, INT32_MAX, &usual))
        fail_msg("%s=%s is not a whole number from 1", name, text);
    return usual;
}

static void try_cases(void **state)
{
    struct progress *progress = *state;
    int64_t first = setting("PENTAD_SEED", 1), tested = 0;
    int64_t cases = setting("PENTAD_CASES", progress->property->cases);
    for (progress->seed = first; progress->seed < first + cases; progress->seed++) {
        uint64_t seed = (uint64_t)progress->seed;
        tested += progress->property->check(&seed);
    }
    progress->seed = 0;
    if (cases >= ENOUGH_CASES)
        assert_in_range(tested, cases / 10, cases);
}

/* cmocka comes here after a failed assertion, and after a crash. */
static int tell_seed(void **state)
{
    const struct progress *progress = *state;
    if (progress->seed)
        print_message("# repeat this with PENTAD_SEED=%lld PENTAD_CASES=1\n",
                      (long long)progress->seed);
    return 0;
}

int check_properties(const struct property *properties, int count)
{
    struct progress progress[MOST_PROPERTIES];
    struct CMUnitTest tests[MOST_PROPERTIES];
    assert_in_range(count, 1, MOST_PROPERTIES);
    for (int i = 0; i < count; i++) {
        progress[i] = (struct progress){.property = &properties[i]};
        tests[i] = (struct CMUnitTest){.name = properties[i].name,
                                       .test_func = try_cases,
                                       .teardown_func = tell_seed,
                                       .initial_state = &progress[i]};
    }
    return _cmocka_run_group_tests("properties", tests, count, NULL, NULL);
}

void assert_refusal(const struct pt_error *error)
{
    const char *fix = strstr(error->message, "; ");
    if (error->status != PT_BAD_INPUT || !fix || fix == error->message || !fix[2])
        fail_msg("\"%s\", with status %d, is no cause and fix", error->message, error->status);
}

void draw_permutation(uint64_t *seed, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int j = draw(seed, i + 1);
        order[i] = j < i ? order[j] : i;
        order[j] = i;
    }
}
