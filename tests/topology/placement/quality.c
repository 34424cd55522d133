/* Placements of random fragmented allocations, against sorted orders and against brute force. */
#include "tests/topology/helpers.h"

#include "tests/topology/placement/cases.h"

static void no_sorted_order_has_less_cross_switch_traffic(void **state)
{
    (void)state;
    const struct {
        int fewest, most, leaf, cases;
    } sizes[] = {{3, 16, 5, 100}, {17, 64, 12, 30}, {65, 200, 18, 10}};
    for (enum case_nodes nodes = WHOLE_NODES; nodes <= RACK_NODES; nodes++) {
        for (int i = 0; i < PT_COUNT(sizes); i++) {
            struct case_shape shape = {nodes, sizes[i].fewest, sizes[i].most, sizes[i].leaf, NULL};
            struct totals totals = run_cases(11, &shape, sizes[i].cases, 0);
            assert_int_equal(totals.above_a_baseline, 0);
            assert_true(totals.gain_on_leaves > 0.05 * totals.cases);
        }
    }
}

static void expect_optimum(const struct case_shape *shape, int cases, int64_t most_orders)
{
    struct totals totals = run_cases(12, shape, cases, most_orders);
    assert_int_equal(totals.above_a_baseline, 0);
    assert_in_range(100 * totals.switches.optimal / cases, 95, 100);
    assert_in_range(100 * totals.total.optimal / cases, 95, 100);
    assert_true(totals.switches.worst <= 0.05 && totals.total.worst <= 0.05);
}

static void small_jobs_reach_the_optimum(void **state)
{
    (void)state;
    for (enum case_nodes nodes = WHOLE_NODES; nodes <= RACK_NODES; nodes++)
        expect_optimum(&(struct case_shape){nodes, 4, 14, 5, NULL}, 200, 10000);
}

/* The product enumerates up to 16 hosts itself, so these try its other ways. */
static void so_do_larger_jobs_on_few_switches(void **state)
{
    (void)state;
    expect_optimum(&(struct case_shape){WHOLE_NODES, 17, 20, 14, NULL}, 40, 20000);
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
