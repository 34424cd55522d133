/* Placements of random fragmented allocations, against sorted orders and against brute force. */
#include "tests/topology/helpers.h"

#include "tests/topology/trials.h"

static void no_sorted_order_has_less_cross_switch_traffic(void **state)
{
    (void)state;
    const struct {
        int fewest, most, leaf, trials;
    } sizes[] = {{3, 16, 5, 100}, {17, 64, 12, 30}, {65, 200, 18, 10}};
    for (enum trial_nodes nodes = WHOLE_NODES; nodes <= RACK_NODES; nodes++) {
        for (int i = 0; i < PT_COUNT(sizes); i++) {
            struct trial_shape shape = {nodes, sizes[i].fewest, sizes[i].most, sizes[i].leaf, NULL};
            struct tally tally = run_trials(11, &shape, sizes[i].trials, 0);
            assert_int_equal(tally.above_a_baseline, 0);
            assert_true(tally.gain_on_leaves > 0.05 * tally.trials);
        }
    }
}

static void expect_optimum(const struct trial_shape *shape, int trials, int64_t most_orders)
{
    struct tally tally = run_trials(12, shape, trials, most_orders);
    assert_int_equal(tally.above_a_baseline, 0);
    assert_in_range(100 * tally.switches.optimal / trials, 95, 100);
    assert_in_range(100 * tally.total.optimal / trials, 95, 100);
    assert_true(tally.switches.worst <= 0.05 && tally.total.worst <= 0.05);
}

static void small_jobs_reach_the_optimum(void **state)
{
    (void)state;
    for (enum trial_nodes nodes = WHOLE_NODES; nodes <= RACK_NODES; nodes++)
        expect_optimum(&(struct trial_shape){nodes, 4, 14, 5, NULL}, 200, 10000);
}

/* The product enumerates up to 16 hosts itself, so these try its other ways. */
static void so_do_larger_jobs_on_few_switches(void **state)
{
    (void)state;
    expect_optimum(&(struct trial_shape){WHOLE_NODES, 17, 20, 14, NULL}, 40, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_sorted_order_has_less_cross_switch_traffic),
        cmocka_unit_test(small_jobs_reach_the_optimum),
        cmocka_unit_test(so_do_larger_jobs_on_few_switches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
