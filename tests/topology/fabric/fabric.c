/* Hostlists and Slurm's topology addresses. Fabric files are tested through `pentad plan`. */
#include "tests/topology/helpers.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "topology/fabric/hostlist.h"
#include "topology/fabric/path.h"

static void hostlists_expand_and_compress(void **state)
{
    (void)state;
    const struct {
        const char *text, *names, *compressed;
    } cases[] = {
        {"n[1-3,7]", "n1 n2 n3 n7 ", "n[1-3,7]"},
        {"n[08-10]", "n08 n09 n10 ", "n[08-10]"},
        {"n[9-10],n011", "n9 n10 n011 ", "n[9-10,011]"},
        {"n3, n1 login,,n2", "n3 n1 login n2 ", "n[3,1],login,n2"},
        {"r[1-2]-g[0-1]", "r1-g0 r1-g1 r2-g0 r2-g1 ", "r1-g[0-1],r2-g[0-1]"},
        {"r[9-10,7]g[1,03]", "r9g1 r9g03 r10g1 r10g03 r7g1 r7g03 ",
         "r9g[1,03],r10g[1,03],r7g[1,03]"},
        {"dgx1-[1-2].ib", "dgx1-1.ib dgx1-2.ib ", "dgx1-1.ib,dgx1-2.ib"},
        {"", "", ""},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_hostlist list = {0};
        char names[256] = "";
        assert_ok(pt_hostlist_expand(&list, cases[i].text, &error));
        for (int j = 0; j < list.count; j++)
            pt_append(names, sizeof names, "%s ", list.names[j]);
        assert_string_equal(names, cases[i].names);
        char *compressed = pt_hostlist_compress((const char *const *)list.names, list.count);
        assert_string_equal(compressed, cases[i].compressed);
        free(compressed);
        pt_hostlist_free(&list);
    }
}

static void compression_loses_nothing(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        struct pt_hostlist list = {0}, again = {0};
        for (int i = 0, number = 0; i < 20; i++) {
            char name[32];
            number = draw(&seed, 3) ? number + 1 : draw(&seed, 110);
            const char *stem = draw(&seed, 8) ? "n" : "m1-";
            snprintf(name, sizeof name, "%s%0*d", stem, draw(&seed, 4), number);
            assert_ok(pt_hostlist_add(&list, name, &error));
        }
        char *text = pt_hostlist_compress((const char *const *)list.names, list.count);
        assert_ok(pt_hostlist_expand(&again, text, &error));
        assert_int_equal(again.count, list.count);
        for (int i = 0; i < list.count; i++)
            assert_string_equal(again.names[i], list.names[i]);
        free(text);
        pt_hostlist_free(&list);
        pt_hostlist_free(&again);
    }
}

static void bad_hostlists_are_refused(void **state)
{
    (void)state;
    const struct {
        const char *text, *message;
    } cases[] = {
        {"n[1-4", "never closed"},
        {"n1-4]", "cannot hold the character"},
        {"n[]", "numbers and ranges"},
        {"n[1,]", "numbers and ranges"},
        {"n[a-c]", "numbers and ranges"},
        {"n[1-[2]]", "numbers and ranges"},
        {"n[4-1]", "write 1-4"},
        {"n[1-99999999999999999999]", "numbers and ranges"},
        {"n[1-999999]x[1-999999]", "more than 262144 names"},
        {"n[000000000000000001][000000000000000001][000000000000000001][000000000000000001]"
         "[000000000000000001][000000000000000001][000000000000000001][000000000000000001]",
         "limit of 127 characters"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_hostlist list = {0};
        struct pt_error error;
        assert_int_equal(pt_hostlist_expand(&list, cases[i].text, &error), -1);
        assert_contains(error.message, cases[i].message);
        pt_hostlist_free(&list);
    }
}

static void slurm_addresses_become_paths(void **state)
{
    (void)state;
    const struct {
        const char *address, *pattern, *host, *path;
    } cases[] = {
        {"spine.leaf0.n1", "switch.switch.node", "n1", "/spine/leaf0"},
        {"s[4-7].s0.n1.lab.org", "switch.switch.node", "n1.lab.org", "/s[4-7]/s0"},
        {"sw.2.1.sw.1.7.n1", "switch.switch.node", "n1", "/sw.2.1/sw.1.7"},
        {"top.sw.1.n1", "switch.switch.node", "n1", "/top.sw.1"},
        {"..lone.n1", "switch.switch.switch.node", "n1", "/lone"},
        {"top..leaf.n1", "switch.switch.switch.node", "n1", "/top/leaf"},
        {"leaf.alias", "switch.node", "n1", "/leaf"},
        {"r0:3.n1", "ring:position.node", "n1", "/r0"},
        {"t.a:1:0:2.n1", "torus:x:y:z.node", "n1", "/t.a"},
        {"t:1.n1", "torus:x:y:z.node", "n1", ""},
        {"rack1.n1", "block.node", "n1", "/rack1 in rack1"},
        {"..n1", "switch.switch.node", "n1", ""},
        {"n1.lab", "node", "n1.lab", ""},
        {"n1", "switch.node", "n1", ""},
        {NULL, NULL, "n1", ""},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_path path;
        char text[256] = "";
        pt_path_from_slurm(cases[i].address, cases[i].pattern, cases[i].host, &path);
        for (int level = 0; level < path.depth; level++)
            pt_append(text, sizeof text, "/%s", path.switches[level]);
        if (*path.block)
            pt_append(text, sizeof text, " in %s", path.block);
        assert_string_equal(text, cases[i].path);
    }
}

static void long_and_deep_paths_stay_distinct(void **state)
{
    (void)state;
    struct pt_path a = {0}, b = {0};
    char name[200];
    memset(name, 's', sizeof name);
    for (int level = 0; level < 2 * PT_MAX_LEVELS; level++) {
        name[sizeof name - 1] = 'a';
        pt_path_descend(&a, name, sizeof name);
        name[sizeof name - 1] = level < 2 * PT_MAX_LEVELS - 1 ? 'a' : 'b';
        pt_path_descend(&b, name, sizeof name);
    }
    assert_int_equal(a.depth, PT_MAX_LEVELS);
    assert_int_equal(pt_path_shared(&a, &b), PT_MAX_LEVELS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostlists_expand_and_compress),
        cmocka_unit_test(compression_loses_nothing),
        cmocka_unit_test(bad_hostlists_are_refused),
        cmocka_unit_test(slurm_addresses_become_paths),
        cmocka_unit_test(long_and_deep_paths_stay_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
