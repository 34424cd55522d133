#include "tests/topology/helpers.h"

#include "topology/layout/grid.h"

enum { MAX_DEGREE = 4, MAX_WORLD = 256, CASES = 200 };

static struct pt_spec draw_spec(uint64_t *seed)
{
    struct pt_spec spec = spec_of("");
    spec.degrees.tp = 1 + draw(seed, MAX_DEGREE);
    spec.degrees.cp = 1 + draw(seed, MAX_DEGREE);
    spec.degrees.dp = 1 + draw(seed, MAX_DEGREE);
    spec.degrees.pp = 1 + draw(seed, MAX_DEGREE);
    spec.degrees.ep = draw_divisor(seed, pt_stage_size(&spec.degrees));
    spec.etp = draw_divisor(seed, pt_stage_size(&spec.degrees) / spec.degrees.ep);
    shuffle_order(seed, &spec);
    assert_ok(pt_spec_resolve(&spec, pt_world_size(&spec.degrees), &error));
    return spec;
}

static void the_default_order_is_megatrons(void **state)
{
    (void)state;
    struct pt_spec spec = spec_of("tp=2,cp=3,pp=5,ep=8,world=120");
    for (int rank = 0; rank < spec.world; rank++) {
        struct pt_degrees at = pt_grid_coordinates(&spec, rank);
        assert_int_equal(rank, at.tp + 2 * (at.cp + 3 * (at.dp + 4 * at.pp)));
        assert_int_equal(at.ep, rank % 8);
    }
}

static void experts_fold_over_a_stage_in_any_order(void **state)
{
    (void)state;
    struct pt_spec spec = spec_of("tp=2,pp=2,ep=4,world=16,order=tp-pp-cp-dp");
    int members[16];
    const int experts[] = {2, 3, 6, 7}, copies[] = {6, 14};
    assert_int_equal(pt_grid_members(&spec, 6, PT_GRID_EP, members), 4);
    assert_memory_equal(members, experts, sizeof experts);
    assert_int_equal(pt_grid_members(&spec, 6, PT_GRID_EDP, members), 2);
    assert_memory_equal(members, copies, sizeof copies);
}

/* Each group by its definition, with no arithmetic on strides. */
static bool together(const struct pt_spec *spec, enum pt_grid_group group, const int *in_stage,
                     int a, int b)
{
    struct pt_degrees x = pt_grid_coordinates(spec, a), y = pt_grid_coordinates(spec, b);
    int etp = spec->etp, set = etp * spec->degrees.ep;
    if (group >= PT_GRID_EP)
        return x.pp == y.pp && (group == PT_GRID_EP || x.ep == y.ep) &&
               (group == PT_GRID_ETP || in_stage[a] % etp == in_stage[b] % etp) &&
               (group == PT_GRID_EDP || in_stage[a] / set == in_stage[b] / set);
    return (group == PT_GRID_TP || x.tp == y.tp) && (group == PT_GRID_CP || x.cp == y.cp) &&
           (group == PT_GRID_DP || x.dp == y.dp) && (group == PT_GRID_PP || x.pp == y.pp);
}

static void check_groups(const struct pt_spec *spec, const int *in_stage, int rank)
{
    for (int group = PT_GRID_TP; group <= PT_GRID_ETP; group++) {
        int members[MAX_WORLD], expected[MAX_WORLD], count = 0;
        for (int other = 0; other < spec->world; other++)
            if (together(spec, group, in_stage, rank, other))
                expected[count++] = other;
        assert_int_equal(pt_grid_members(spec, rank, group, members), count);
        assert_memory_equal(members, expected, count * sizeof *members);
    }
}

static void random_grids_meet_their_definitions(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < CASES; i++) {
        struct pt_spec spec = draw_spec(&seed);
        int in_stage[MAX_WORLD] = {0}, seen[MAX_DEGREE] = {0};
        for (int rank = 0; rank < spec.world; rank++) {
            struct pt_degrees at = pt_grid_coordinates(&spec, rank);
            in_stage[rank] = seen[at.pp]++;
            assert_int_equal(pt_grid_rank(&spec, &at), rank);
            assert_int_equal(at.ep, in_stage[rank] / spec.etp % spec.degrees.ep);
        }
        for (int rank = 0; rank < spec.world; rank++)
            check_groups(&spec, in_stage, rank);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_order_is_megatrons),
        cmocka_unit_test(experts_fold_over_a_stage_in_any_order),
        cmocka_unit_test(random_grids_meet_their_definitions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
