#include "plugin/slurm_options.h"

#include "tests/common/unit.h"

static void gres_lists_are_counted_in_every_releases_spelling(void **state)
{
    (void)state;
    assert_int_equal(pt_gres_gpus("gres:gpu:4"), 4);
    assert_int_equal(pt_gres_gpus("gres/nic:2,gres/gpu:a100=3"), 3);
    assert_int_equal(pt_gres_gpus("gpu:a100:3(IDX:0-1,5),gpu:1g.5gb:2(IDX:6-7)"), 5);
    assert_int_equal(pt_gres_gpus("gpu,gpu:h100"), 2);
    assert_int_equal(pt_gres_gpus("gpumem:40G,shard:4,gpu:0"), 0);
    assert_int_equal(pt_gres_gpus(NULL), 0);
    assert_int_equal(pt_gres_count("a100:2,h100:6"), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gres_lists_are_counted_in_every_releases_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
