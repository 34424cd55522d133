/* What the nodes of a step send each other, and how that grows. */
#include <stdlib.h>
#include <string.h>

#include "launcher/launch/record.h"
#include "tests/common/unit.h"
#include "tests/launcher/launch/steps.h"

struct received {
    size_t rounds[3], tcp, pmix;
};

static struct received launch(struct generated_step step)
{
    struct pt_error error;
    struct received received = {0};
    assert_int_equal(generate_step(&step, &error), 0);
    assert_int_equal(receive_step(&step, received.rounds, &error), 8 * step.nodes);
    received.tcp = bytes_over_tcp(&step, received.rounds);
    received.pmix = bytes_through_pmix(&step);
    free_generated_step(&step);
    return received;
}

static void bytes_are_few_and_grow_with_the_nodes(void **state)
{
    (void)state;
    for (int cyclic = 0; cyclic < 2; cyclic++) {
        struct received usual = launch((struct generated_step){256, 1, .cyclic = cyclic});
        struct received tenfold = launch((struct generated_step){2560, 1, .cyclic = cyclic});
        assert_in_range(usual.tcp, 1, 99999);
        assert_in_range(usual.pmix, 1, 99999);
        assert_in_range(tenfold.tcp, usual.tcp, 10 * usual.tcp);
        assert_in_range(tenfold.pmix, usual.pmix, 10 * usual.pmix);
    }
}

static void each_type_of_node_is_described_once(void **state)
{
    (void)state;
    size_t one = launch((struct generated_step){.nodes = 16, .kinds = 2}).rounds[1];
    assert_in_range(one, 500, 1536);
    assert_int_equal(launch((struct generated_step){.nodes = 64, .kinds = 4}).rounds[1], 3 * one);
}

static void a_bundle_names_any_set_of_tasks(void **state)
{
    (void)state;
    enum { TASKS = 40 };
    static const int peers[] = {3, 4, 5, 9, 13, 14, 39};
    bool follows[TASKS] = {0}, expected[TASKS] = {0};
    struct pt_blob bundle, content;
    struct pt_error error;
    for (int i = 1; i < 7; i++)
        expected[peers[i]] = true;
    assert_int_equal(pt_bundle_pack(peers, 7, (struct pt_bytes){"a\0b", 3}, &bundle, &error), 0);
    assert_int_equal(pt_bundle_unpack(pt_blob_bytes(bundle), 3, follows, TASKS, &content, &error),
                     0);
    assert_memory_equal(follows, expected, sizeof follows);
    assert_true(content.size == 3 && !memcmp(content.data, "a\0b", 3));
    free(content.data);

    assert_int_equal(
        pt_bundle_unpack(pt_blob_bytes(bundle), 3, follows, TASKS - 1, &content, &error), -1);
    assert_contains(error.message, "damaged");
    free(bundle.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_are_few_and_grow_with_the_nodes),
        cmocka_unit_test(each_type_of_node_is_described_once),
        cmocka_unit_test(a_bundle_names_any_set_of_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
