#include "tests/topology/helpers.h"

#include "common/text.h"
#include "topology/placement/placement.h"

enum { MAX_TASKS = 8, DGX_CORES = 112 }; /* CPUs c and c + 112 are one core; 56 make a socket */

struct binding {
    struct pt_cpuset cpus[MAX_TASKS];
    struct pt_warnings warnings;
};

static struct binding bind_tasks(const char *preset, uint64_t gpus, int tasks,
                                 const struct pt_cpuset *allowed)
{
    struct pt_node node;
    struct pt_placement placement;
    struct pt_spec spec = spec_of("");
    struct pt_host host = {.name = "n1", .node = &node, .tasks = tasks, .gpus = gpus};
    assert_ok(pt_node_read(preset, &node, &error));
    assert_ok(pt_place_model(&spec, NULL, &host, 1, &placement, &error));

    struct binding binding = {0};
    for (int rank = 0; rank < tasks; rank++) {
        binding.warnings.count = 0;
        pt_choose_cpus(&placement, rank, allowed, &binding.cpus[rank], &binding.warnings);
    }
    pt_placement_free(&placement);
    pt_node_free(&node);
    return binding;
}

static void tasks_get_the_cores_near_their_gpus(void **state)
{
    (void)state;
    const struct {
        const char *preset;
        int gpus, tasks, first, last; /* the last two bound the allowed CPUs */
        const char *cpus, *warning;
    } cases[] = {
        {"dgx-h100", 0x33, 4, 0, 223, "0-27,112-139 28-55,140-167 56-83,168-195 84-111,196-223",
         NULL},
        {"dgx-h100", 0x80, 1, 0, 223, "56-111,168-223", NULL},
        {"dgx-h100", 0x11, 2, 54, 63, "54-55 56-63", NULL},
        {"dgx-h100", 0x11, 2, 0, 7, "0-3 4-7", "1 of 2 tasks have no core near their GPU"},
        {"dgx-h100", 0x03, 2, 4, 5, "4 5", "2 of 2 tasks have at most one core"},
        {"dgx-h100", 0x13, 3, 55, 56, "55 55 56", "3 of 3 tasks have at most one core"},
        {"dgx-h100", 0x00, 2, 0, 223, "0-55,112-167 56-111,168-223", NULL},
        {"dgx-h100", 0x00, 3, 0, 1, "0-1 0-1 0-1", NULL},
        {"pretend", 0x0f, 4, 8, 16, "8-9 10-11 12-13 14-15", NULL},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_cpuset allowed = {0};
        for (int cpu = cases[i].first; cpu <= cases[i].last; cpu++)
            pt_cpuset_add(&allowed, cpu);
        struct binding binding =
            bind_tasks(cases[i].preset, cases[i].gpus, cases[i].tasks, &allowed);

        char all[256] = "", one[64];
        for (int task = 0; task < cases[i].tasks; task++)
            pt_append(all, sizeof all, "%s%s", task ? " " : "",
                      pt_cpuset_format(&binding.cpus[task], one, sizeof one));
        assert_string_equal(all, cases[i].cpus);
        assert_int_equal(binding.warnings.count, cases[i].warning != NULL);
        if (cases[i].warning)
            assert_contains(binding.warnings.messages[0], cases[i].warning);
    }
}

static void any_allowed_set_is_shared_out_in_whole_cores(void **state)
{
    (void)state;
    uint64_t seed = 6;
    for (int round = 0; round < 200; round++) {
        struct pt_cpuset allowed = {0}, cores = {0};
        for (int count = 1 + draw(&seed, 40); count; count--) {
            int cpu = draw(&seed, 2 * DGX_CORES);
            pt_cpuset_add(&allowed, cpu);
            pt_cpuset_add(&cores, cpu % DGX_CORES);
        }
        int tasks = 1 + draw(&seed, MAX_TASKS), owners[DGX_CORES] = {0};
        struct binding binding = bind_tasks("dgx-h100", 0xff, tasks, &allowed);
        for (int task = 0; task < tasks; task++) {
            struct pt_cpuset inside = pt_cpuset_and(&binding.cpus[task], &allowed);
            assert_true(pt_cpuset_count(&inside) > 0);
            assert_memory_equal(&inside, &binding.cpus[task], sizeof inside);
            for (int cpu = 0; cpu < 2 * DGX_CORES; cpu++)
                if (pt_cpuset_has(&inside, cpu))
                    owners[cpu % DGX_CORES] |= 1 << task;
        }
        for (int core = 0; core < DGX_CORES && pt_cpuset_count(&cores) >= tasks; core++)
            assert_true(__builtin_popcount(owners[core]) <= 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_get_the_cores_near_their_gpus),
        cmocka_unit_test(any_allowed_set_is_shared_out_in_whole_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
