/* libpentad's contract, through the shared library. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/common/unit.h"
#include "topology/api/pentad.h"

enum { THREADS = 4 };

static pentad_layout *parsed(const char *spec)
{
    pentad_layout *layout;
    assert_int_equal(pentad_layout_parse(spec, &layout), PENTAD_OK);
    return layout;
}

#define assert_refused(call, part)                                                                 \
    do {                                                                                           \
        assert_int_equal((call), PENTAD_BAD_INPUT);                                                \
        assert_contains(pentad_error(), (part));                                                   \
    } while (0)

static void the_versions_are_those_of_the_build(void **state)
{
    (void)state;
    assert_int_equal(pentad_api_version(), PENTAD_API_VERSION);
    assert_string_equal(pentad_version(), PACKAGE_VERSION);
}

static void a_bad_spec_gives_a_message_and_no_handle(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"tq=2", "tp"}, {"off", "no layout"}, {"auto", "pentad plan"}, {"tp=3,world=8", "tp"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pentad_layout *layout = (pentad_layout *)&layout;
        assert_refused(pentad_layout_parse(cases[i][0], &layout), cases[i][1]);
        assert_null(layout);
    }
    pentad_layout_free(NULL);
    pentad_cluster_free(NULL);
    pentad_placement_free(NULL);
}

static void a_layout_has_no_ranks_until_it_is_resolved(void **state)
{
    (void)state;
    pentad_layout *layout = parsed("TP=2, pp=2,ep=2");
    assert_refused(pentad_layout_resolve(layout, 6), "6");
    assert_refused(pentad_layout_resolve(layout, -1), "-1");
    assert_int_equal(pentad_layout_world(layout), 0);
    assert_int_equal(pentad_layout_degree(layout, PENTAD_TP), 2);
    assert_int_equal(pentad_layout_degree(layout, PENTAD_DP), 0);
    assert_int_equal(pentad_layout_degree(layout, PENTAD_EDP), 0);
    assert_int_equal(pentad_layout_coordinate(layout, 0, PENTAD_TP), -1);
    assert_int_equal(pentad_layout_group(layout, 0, PENTAD_DP, NULL, 0), -1);

    assert_int_equal(pentad_layout_resolve(layout, 16), PENTAD_OK);
    pentad_layout *again = parsed(pentad_layout_spec(layout));
    assert_int_equal(pentad_layout_world(again), 16);
    assert_int_equal(pentad_layout_degree(again, PENTAD_DP), 4);
    assert_int_equal(pentad_layout_degree(again, PENTAD_EDP), 4);
    pentad_layout_free(again);
    pentad_layout_free(layout);
}

static void groups_are_as_the_numbering_says(void **state)
{
    (void)state;
    static const int expected[][3] = {
        [PENTAD_TP] = {16, 17},  [PENTAD_CP] = {17, 19},     [PENTAD_DP] = {13, 17, 21},
        [PENTAD_PP] = {5, 17},   [PENTAD_EP] = {13, 15, 17}, [PENTAD_ETP] = {16, 17},
        [PENTAD_EDP] = {17, 23},
    };
    pentad_layout *layout = parsed("tp=2,cp=2,dp=3,pp=2,ep=3,etp=2,world=24");
    for (pentad_dimension dimension = PENTAD_TP; dimension <= PENTAD_EDP; dimension++) {
        int ranks[3] = {0}, size = expected[dimension][2] ? 3 : 2;
        assert_int_equal(pentad_layout_group(layout, 17, dimension, ranks, size - 1), size);
        assert_int_equal(ranks[0], 0);
        assert_int_equal(pentad_layout_group(layout, 17, dimension, ranks, size), size);
        assert_memory_equal(ranks, expected[dimension], sizeof ranks);
    }
    assert_int_equal(pentad_layout_degree(layout, PENTAD_EDP + 1), -1);
    assert_int_equal(pentad_layout_coordinate(layout, 0, PENTAD_EDP + 1), -1);
    assert_int_equal(pentad_layout_group(layout, 0, PENTAD_EDP + 1, NULL, 0), -1);
    assert_int_equal(pentad_layout_coordinate(layout, 24, PENTAD_TP), -1);
    assert_int_equal(pentad_layout_group(layout, -1, PENTAD_TP, NULL, 0), -1);
    pentad_layout_free(layout);
}

static void a_coordinate_is_the_position_in_the_group_in_any_order(void **state)
{
    (void)state;
    static const char *const orders[] = {"tp-cp-dp-pp", "pp-dp-cp-tp", "tp-pp-dp-cp"};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        char spec[96];
        snprintf(spec, sizeof spec, "tp=2,cp=2,pp=3,ep=3,etp=2,world=72,order=%s", orders[i]);
        pentad_layout *layout = parsed(spec);
        for (pentad_dimension dimension = PENTAD_TP; dimension <= PENTAD_EDP; dimension++) {
            for (int rank = 0, ranks[72]; rank < 72; rank++) {
                int size = pentad_layout_group(layout, rank, dimension, ranks, 72);
                int at = pentad_layout_coordinate(layout, rank, dimension);
                assert_int_equal(size, pentad_layout_degree(layout, dimension));
                assert_in_range(at, 0, size - 1);
                assert_int_equal(ranks[at], rank);
            }
        }
        pentad_layout_free(layout);
    }
}

static void the_environment_gives_a_layout_or_none_or_a_refusal(void **state)
{
    (void)state;
    static const struct {
        const char *layout, *rank;
        pentad_status status;
        int world, expected;
    } cases[] = {
        {"", "3", PENTAD_OK, 0, -1},
        {"tp=2,world=8", "7", PENTAD_OK, 8, 7},
        {"tp=2,world=8,per-node", NULL, PENTAD_OK, 8, -1},
        {"tp=2,world=8,per-node", "5", PENTAD_OK, 8, 5},
        {"tp=2,world=8", NULL, PENTAD_BAD_INPUT, 0, -1},
        {"tp=2,world=8", "8", PENTAD_BAD_INPUT, 0, -1},
        {"tp=2", "0", PENTAD_BAD_INPUT, 0, -1},
        {"tp", "0", PENTAD_BAD_INPUT, 0, -1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pentad_layout *layout;
        int rank;
        setenv("PENTAD_LAYOUT", cases[i].layout, 1);
        assert_int_equal(cases[i].rank ? setenv("RANK", cases[i].rank, 1) : unsetenv("RANK"), 0);
        assert_int_equal(pentad_layout_from_environment(&layout, &rank), cases[i].status);
        assert_int_equal(layout ? pentad_layout_world(layout) : 0, cases[i].world);
        assert_int_equal(rank, cases[i].expected);
        if (cases[i].status)
            assert_contains(pentad_error(), "PENTAD_LAYOUT");
        pentad_layout_free(layout);
    }
}

static void a_refused_addition_leaves_the_cluster_as_it_was(void **state)
{
    (void)state;
    pentad_layout *layout = parsed("tp=8");
    pentad_cluster *cluster;
    pentad_placement *placement;
    assert_refused(pentad_cluster_create("/nonexistent/topology.conf", &cluster), "/nonexistent");
    assert_null(cluster);
    assert_int_equal(pentad_cluster_create(NULL, &cluster), PENTAD_OK);
    assert_refused(pentad_place(layout, cluster, &placement), "no nodes");
    assert_int_equal(pentad_cluster_add(cluster, "1", "dgx-h100", 0), PENTAD_OK);
    assert_refused(pentad_cluster_add(cluster, "2", "dgx-z100", 0), "dgx-z100");
    assert_refused(pentad_cluster_add(cluster, "a,b[1-", "dgx-h100", 0), "b[1-");
    assert_refused(pentad_cluster_add(cluster, "", "dgx-h100", 0), "no node");
    assert_refused(pentad_cluster_add(cluster, "2", "dgx-h100", -1), "-1 ranks");
    assert_int_equal(pentad_cluster_add(cluster, "1", "dgx-h100", 0), PENTAD_OK);
    assert_int_equal(pentad_place(layout, cluster, &placement), PENTAD_OK);
    assert_string_equal(pentad_placement_host(placement, 15), "n2");
    assert_null(pentad_placement_host(placement, 16));
    pentad_placement_free(placement);

    assert_int_equal(pentad_cluster_add(cluster, "n2", "dgx-h100", 0), PENTAD_OK);
    assert_refused(pentad_place(layout, cluster, &placement), "n2 twice");
    assert_null(placement);
    pentad_cluster_free(cluster);
    pentad_layout_free(layout);
}

static void a_placement_outlives_its_layout_and_cluster(void **state)
{
    (void)state;
    pentad_layout *layout = parsed("tp=8");
    pentad_cluster *cluster;
    pentad_placement *placement;
    assert_int_equal(pentad_cluster_create(NULL, &cluster), PENTAD_OK);
    assert_int_equal(pentad_cluster_add(cluster, "a,b", "dgx-h100", 0), PENTAD_OK);
    assert_int_equal(pentad_place(layout, cluster, &placement), PENTAD_OK);
    assert_int_equal(pentad_layout_world(layout), 0);
    pentad_layout_free(layout);
    pentad_cluster_free(cluster);

    assert_int_equal(pentad_layout_degree(pentad_placement_layout(placement), PENTAD_DP), 2);
    assert_string_equal(pentad_placement_host(placement, 11), "b");
    assert_int_equal(pentad_placement_local_rank(placement, 11), 3);
    assert_int_equal(pentad_placement_gpu(placement, 11), 3);
    assert_contains(pentad_placement_nic(placement, 11), "mlx5_");
    assert_int_equal(pentad_placement_local_rank(placement, 16), -1);
    assert_int_equal(pentad_placement_gpu(placement, -1), -1);
    assert_null(pentad_placement_nic(placement, 16));
    assert_null(pentad_placement_warning(placement, -1));
    pentad_placement_free(placement);
}

struct work {
    pthread_t thread;
    pthread_barrier_t *all_failed;
    const pentad_layout *layout;
    const pentad_cluster *shared;
    int number, shared_world, own_world;
    char message[256];
};

static int world_on(const pentad_layout *layout, const pentad_cluster *cluster)
{
    pentad_placement *placement;
    if (pentad_place(layout, cluster, &placement))
        return -1;
    int world = pentad_layout_world(pentad_placement_layout(placement));
    pentad_placement_free(placement);
    return world;
}

static void *work(void *argument)
{
    struct work *work = argument;
    pentad_cluster *own;
    if (!pentad_cluster_create(NULL, &own) && !pentad_cluster_add(own, "here", NULL, 3))
        work->own_world = world_on(work->layout, own);
    work->shared_world = world_on(work->layout, work->shared);
    if (own)
        pentad_cluster_add(own, "1", "pretend", -work->number);
    pthread_barrier_wait(work->all_failed);
    snprintf(work->message, sizeof work->message, "%s", pentad_error());
    pentad_cluster_free(own);
    return NULL;
}

static void threads_share_objects_and_read_this_machine_but_keep_their_errors(void **state)
{
    (void)state;
    pentad_layout *layout = parsed("");
    pentad_cluster *cluster;
    assert_int_equal(pentad_cluster_create(NULL, &cluster), PENTAD_OK);
    assert_int_equal(pentad_cluster_add(cluster, "36", "gb200", 0), PENTAD_OK);
    pthread_barrier_t all_failed;
    pthread_barrier_init(&all_failed, NULL, THREADS);
    struct work works[THREADS];
    for (int i = 0; i < THREADS; i++) {
        works[i] = (struct work){
            .all_failed = &all_failed, .layout = layout, .shared = cluster, .number = i + 1};
        assert_int_equal(pthread_create(&works[i].thread, NULL, work, &works[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(works[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        char own[16];
        snprintf(own, sizeof own, "-%d ranks", works[i].number);
        assert_int_equal(works[i].own_world, 3);
        assert_int_equal(works[i].shared_world, 144);
        assert_contains(works[i].message, own);
    }
    pthread_barrier_destroy(&all_failed);
    pentad_cluster_free(cluster);
    pentad_layout_free(layout);
}

int main(void)
{
    /* hwloc's PCI plugin leaks, and is unloaded before LeakSanitizer could be told of it by name.
     */
    setenv("HWLOC_COMPONENTS", "-pci", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_versions_are_those_of_the_build),
        cmocka_unit_test(a_bad_spec_gives_a_message_and_no_handle),
        cmocka_unit_test(a_layout_has_no_ranks_until_it_is_resolved),
        cmocka_unit_test(groups_are_as_the_numbering_says),
        cmocka_unit_test(a_coordinate_is_the_position_in_the_group_in_any_order),
        cmocka_unit_test(the_environment_gives_a_layout_or_none_or_a_refusal),
        cmocka_unit_test(a_refused_addition_leaves_the_cluster_as_it_was),
        cmocka_unit_test(a_placement_outlives_its_layout_and_cluster),
        cmocka_unit_test(threads_share_objects_and_read_this_machine_but_keep_their_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
