#include "tests/common/unit.h"

#include <stdio.h>

#include "launcher/supervise/spares.h"

enum { MOST_HOSTS = 300 };

static struct pt_host hosts[MOST_HOSTS];
static struct pt_node nodes[MOST_HOSTS];
static bool is_spare[MOST_HOSTS];
static struct pt_spec spec;

/* Each letter is a host's leaf; or its rack, if it is a capital. */
static int choose(const char *layout, const char *places, int spares)
{
    static struct pt_node preset;
    struct pt_error error;
    int count = (int)strlen(places), chosen = 0;
    assert_true(preset.gpus || !pt_node_read("dgx-h100", &preset, &error));
    for (int i = 0; i < count; i++) {
        bool in_rack = places[i] < 'a';
        nodes[i] = preset;
        nodes[i].clique[0] = (char)(in_rack ? places[i] : '\0');
        hosts[i] = (struct pt_host){.node = &nodes[i], .tasks = 8, .gpus = 0xff};
        snprintf(hosts[i].name, sizeof hosts[i].name, "n%d", i);
        pt_path_descend(&hosts[i].path, "spine", 5);
        pt_path_descend(&hosts[i].path, in_rack ? "a" : &places[i], 1);
    }
    assert_int_equal(pt_spec_parse(layout, &spec, &error), 0);
    struct pt_spare_request request = {&spec, NULL, hosts, count, spares};
    assert_int_equal(pt_choose_spares(&request, is_spare, &error), 0);
    for (int i = 0; i < count; i++)
        chosen += is_spare[i];
    assert_int_equal(chosen, spares);
    return count;
}

/* The spares are written as dots. */
static void assert_choice(const char *layout, const char *places, int spares, const char *wanted)
{
    char got[MOST_HOSTS + 1] = "";
    for (int i = choose(layout, places, spares) - 1; i >= 0; i--)
        got[i] = (char)(is_spare[i] ? '.' : places[i]);
    assert_string_equal(got, wanted);
}

static void among_equals_the_last_stand_by(void **state)
{
    (void)state;
    assert_choice("tp=8", "aaaaa", 2, "aaa..");
}

static void a_node_alone_on_its_leaf_stands_by(void **state)
{
    (void)state;
    assert_choice("tp=8", "abbbb", 1, ".bbbb");
    assert_choice("tp=8", "abbcbb", 2, ".bb.bb");
}

static void groups_stay_whole_on_their_leaves_and_in_their_racks(void **state)
{
    (void)state;
    assert_choice("tp=8,cp=2", "aaabb", 1, "aa.bb");
    assert_choice("tp=32", "AAAAABBBB", 1, "AAAA.BBBB");
}

static void a_layout_that_fits_no_choice_still_gets_one(void **state)
{
    (void)state;
    assert_choice("tp=8,pp=7", "aabb", 1, "aab.");
}

/* There are 1,820 ways to take four from these leaves, and one of them leaves all in eights. */
static void among_2048_gpus_the_odd_nodes_stand_by(void **state)
{
    (void)state;
    static const int sizes[] = {17, 32, 24, 16, 26, 16, 16, 25, 16, 24, 16, 16, 16};
    char places[MOST_HOSTS + 1] = "";
    for (int leaf = 0, host = 0; leaf < 13; host += sizes[leaf++])
        memset(places + host, 'a' + leaf, (size_t)sizes[leaf]);
    int left[13] = {0};
    for (int i = choose("tp=8,cp=8", places, 4) - 1; i >= 0; i--)
        left[places[i] - 'a'] += !is_spare[i];
    for (int leaf = 0; leaf < 13; leaf++)
        assert_int_equal(left[leaf], sizes[leaf] / 8 * 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(among_equals_the_last_stand_by),
        cmocka_unit_test(a_node_alone_on_its_leaf_stands_by),
        cmocka_unit_test(groups_stay_whole_on_their_leaves_and_in_their_racks),
        cmocka_unit_test(a_layout_that_fits_no_choice_still_gets_one),
        cmocka_unit_test(among_2048_gpus_the_odd_nodes_stand_by),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
