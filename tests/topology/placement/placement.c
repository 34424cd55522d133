#include "tests/topology/helpers.h"

#include <stdio.h>

#include "common/text.h"
#include "topology/placement/crossing.h"

enum { MAX_HOSTS = 12, GPUS = 8, CASES = 1000 };

struct job {
    int count;
    struct pt_gpu gpus[MAX_HOSTS][GPUS];
    struct pt_node nodes[MAX_HOSTS];
    struct pt_host hosts[MAX_HOSTS];
    struct pt_placement placement;
};

/* `domains` has a digit per GPU, or '?'. `switches` is "spine.leaf", "leaf" or "". */
static struct pt_host *add_host(struct job *job, const char *domains, int tasks,
                                const char *switches)
{
    int index = job->count++;
    struct pt_node *node = &job->nodes[index];
    *node = (struct pt_node){.gpu_count = (int)strlen(domains), .gpus = job->gpus[index]};
    for (int i = 0; i < node->gpu_count; i++)
        node->gpus[i].domain = domains[i] == '?' ? PT_UNKNOWN_DOMAIN : domains[i] - '0';

    struct pt_host *host = &job->hosts[index];
    *host = (struct pt_host){.node = node, .tasks = tasks, .gpus = pt_node_all_gpus(node)};
    snprintf(host->name, sizeof host->name, "n%d", index + 1);
    for (size_t length; (length = strcspn(switches, ".")); switches += length + !!switches[length])
        pt_path_descend(&host->path, switches, length);
    return host;
}

static void place(struct job *job, struct pt_spec spec)
{
    pt_placement_free(&job->placement);
    assert_ok(pt_place_model(&spec, NULL, job->hosts, job->count, &job->placement, &error));
}

static struct pt_crossing measure(const struct job *job, enum pt_grid_group group)
{
    struct pt_crossing crossing;
    assert_ok(pt_crossing_measure(&job->placement, group, &crossing, &error));
    return crossing;
}

/* Checks "n1:0213 n2:01", the hosts and their GPUs in order, and part of the warning, if any. */
static void expect(struct job *job, const char *layout, const char *map, const char *warning)
{
    char text[256] = "";
    place(job, spec_of(layout));
    for (int i = 0; i < job->count; i++) {
        int host = job->placement.order[i];
        pt_append(text, sizeof text, "%s%s:", i ? " " : "", job->hosts[host].name);
        for (int j = 0; j < job->placement.placed[host].gpu_count; j++)
            pt_append(text, sizeof text, "%d", job->placement.placed[host].gpus[j]);
    }
    assert_string_equal(text, map);
    assert_int_equal(job->placement.warnings.count, warning != NULL);
    if (warning)
        assert_contains(job->placement.warnings.messages[0], warning);
    pt_placement_free(&job->placement);
}

static void gpus_are_permuted_only_for_links(void **state)
{
    (void)state;
    const struct {
        const char *domains;
        int usable, tasks;
        const char *layout, *map, *warning;
    } cases[] = {
        {"0000", 0xf, 4, "tp=2,order=dp-tp-cp-pp", "n1:0123", NULL},
        {"0101", 0xf, 4, "tp=2", "n1:0213", NULL},
        {"0101", 0xf, 4, "tp=2,order=dp-tp-cp-pp", "n1:0123", NULL},
        {"0011", 0xf, 4, "tp=2,order=dp-tp-cp-pp", "n1:0213", NULL},
        {"0101", 0xf, 4, "cp=2", "n1:0213", NULL},
        {"0011", 0xf, 4, "cp=2,order=dp-cp-tp-pp", "n1:0213", NULL},
        {"01010101", 0xff, 8, "tp=2,cp=2,order=tp-pp-cp-dp,pp=2", "n1:02134657", NULL},
        {"0011", 0xe, 2, "tp=2", "n1:231", NULL},
        {"000111", 0x3f, 4, "tp=2", "n1:013425", NULL},
        {"0101", 0xf, 4, "tp=4", "n1:0213",
         "PCIe in 1 of 1 tensor groups, first on n1; use tp=1 or 2"},
        {"0123", 0xf, 4, "tp=2,order=dp-tp-cp-pp", "n1:0123", "use tp=1, or GPUs that are linked"},
        {"????", 0xf, 4, "tp=2", "n1:0123", "links between the GPUs of n1 are unknown"},
        {"????", 0xf, 4, "", "n1:0123", NULL},
        {"00", 0x3, 4, "tp=2", "n1:01", "tasks share GPUs on n1 (4 tasks on 2)"},
        {"0000", 0, 6, "tp=3", "n1:", NULL},
        {"", 0, 100, "tp=4", "n1:", NULL},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct job job = {0};
        add_host(&job, cases[i].domains, cases[i].tasks, "")->gpus = cases[i].usable;
        expect(&job, cases[i].layout, cases[i].map, cases[i].warning);
    }
}

static void shards_stay_under_one_switch(void **state)
{
    (void)state;
    const char *switches[] = {"z.a", "z.a", "z.a", "z.b", "z.b", "z.b", "z.b", "z.c"};
    struct job job = {0};
    for (int i = 0; i < PT_COUNT(switches); i++)
        add_host(&job, "00", 2, switches[i]);
    place(&job, spec_of("zero=3,shard=8"));
    assert_int_equal(measure(&job, PT_GRID_DP_SHARDS).size, 8);
    assert_int_equal(measure(&job, PT_GRID_DP_COPIES).size, 2);
    assert_int_equal(measure(&job, PT_GRID_DP_SHARDS).by_link[PT_LINK_LEAF], 1);
    /* In the switches' own order, neither group would. */
    expect(&job, "zero=3", "n1:01 n2:01 n3:01 n4:01 n5:01 n6:01 n7:01 n8:01", NULL);
}

static void hosts_follow_the_switches_and_else_slurm(void **state)
{
    (void)state;
    const char *switches[] = {"z.b", "a.c", "z.a", "z.b", "a.c", "z.a"};
    struct job job = {0};
    for (int i = 0; i < PT_COUNT(switches); i++)
        add_host(&job, "0", 1, switches[i]);
    expect(&job, "pp=3", "n1:0 n4:0 n3:0 n6:0 n2:0 n5:0", NULL);

    place(&job, spec_of("pp=3"));
    assert_int_equal(measure(&job, PT_GRID_TP).slowest, PT_LINK_NONE);
    assert_int_equal(measure(&job, PT_GRID_DP).by_link[PT_LINK_LEAF], 3);
    assert_int_equal(measure(&job, PT_GRID_PP).by_link[PT_LINK_CORE], 2);
    assert_int_equal(pt_link_between(&job.placement, 0, 2), PT_LINK_SPINE);

    add_host(&job, "0", 1, "");
    expect(&job, "", "n1:0 n4:0 n3:0 n6:0 n2:0 n5:0 n7:0", "no switch is known for n7");
}

static void ragged_hosts_do_not_split_the_groups_of_others(void **state)
{
    (void)state;
    struct job job = {0};
    add_host(&job, "00", 2, "s");
    add_host(&job, "0000", 4, "s");
    add_host(&job, "00", 2, "s");
    expect(&job, "tp=2", "n1:01 n2:0123 n3:01", NULL);
    expect(&job, "tp=4", "n1:01 n3:01 n2:0123",
           "crosses nodes in 1 of 2 tensor groups; use tp=1 or 2");
    expect(&job, "tp=2,order=dp-tp-cp-pp", "n1:01 n3:01 n2:0123", "put tp first in order=");
}

static void spare_gpus_are_chosen_for_their_rails(void **state)
{
    (void)state;
    struct job job = {0};
    add_host(&job, "0000", 2, "s");
    add_host(&job, "0000", 2, "s")->gpus = 0xa;
    add_host(&job, "0000", 2, "s")->gpus = 0xe;
    expect(&job, "tp=2", "n1:1302 n2:13 n3:132", NULL);

    /* Two half nodes stand in for a whole one, each on its half of the rails. */
    job = (struct job){0};
    add_host(&job, "0000", 4, "s");
    add_host(&job, "0000", 2, "s");
    add_host(&job, "0000", 2, "s");
    expect(&job, "pp=4,order=pp-dp-tp-cp", "n1:0123 n2:0123 n3:2301", NULL);
}

static void hosts_on_the_same_rails_become_neighbours(void **state)
{
    (void)state;
    struct job job = {0};
    for (int i = 0; i < 4; i++)
        add_host(&job, "0000", 2, "s")->gpus = i % 2 ? 0xc : 0x3;
    expect(&job, "tp=2,pp=2", "n1:01 n3:01 n2:23 n4:23", NULL);
}

static void cliques_are_racks_and_else_blocks_are(void **state)
{
    (void)state;
    struct job job = {0};
    for (int i = 0; i < 4; i++) {
        add_host(&job, "00", 2, "s");
        snprintf(job.hosts[i].path.block, PT_SWITCH_NAME_SIZE, "b%d", i % 2);
    }
    expect(&job, "tp=4", "n1:01 n2:01 n3:01 n4:01", "tp=4 crosses nodes in 2 of 2");
    for (int i = 0; i < 4; i++)
        job.nodes[i].rack_nodes = 4;
    expect(&job, "tp=4", "n1:01 n3:01 n2:01 n4:01", NULL);
    for (int i = 0; i < 4; i++)
        snprintf(job.nodes[i].clique, PT_LABEL_SIZE, "c%d", i == 1 || i == 2);
    expect(&job, "tp=4", "n1:01 n4:01 n2:01 n3:01", NULL);
    expect(&job, "ep=8", "n1:01 n2:01 n3:01 n4:01",
           "ep=8 leaves its NVLink rack in 1 of 1 groups; ask for --segment=4");

    job.nodes[3].clique[0] = job.hosts[3].path.block[0] = '\0';
    expect(&job, "tp=2", "n1:01 n2:01 n3:01 n4:01", "the NVLink rack of n4 is unknown");
}

static void strict_makes_a_warning_an_error(void **state)
{
    (void)state;
    struct job job = {0};
    add_host(&job, "00", 2, "");
    add_host(&job, "00", 2, "");
    expect(&job, "tp=2", "n1:01 n2:01", "the fabric is unknown");

    struct pt_spec spec = spec_of("tp=2,strict");
    struct pt_error error;
    assert_int_equal(pt_place_model(&spec, NULL, job.hosts, 2, &job.placement, &error), -1);
    assert_contains(error.message, "the fabric is unknown");
    assert_int_equal(error.status, PT_BAD_INPUT);
}

static void a_host_without_gpus_is_named(void **state)
{
    (void)state;
    struct job job = {0};
    add_host(&job, "00", 2, "s");
    add_host(&job, "00", 2, "s")->gpus = 0;
    expect(&job, "", "n1:01 n2:", "none on n2");
}

static void gpus_share_out_their_nearest_nics(void **state)
{
    (void)state;
    const int nearest[] = {0x6, 0x6, 0x6, 0}, expected[] = {1, 2, 1, -1};
    struct job job = {0};
    add_host(&job, "0000", 4, "");
    job.nodes[0].nic_count = 3;
    job.nodes[0].nics = (struct pt_nic[3]){0};
    for (int gpu = 0; gpu < 4; gpu++)
        job.gpus[0][gpu].nics = nearest[gpu];
    place(&job, spec_of(""));
    for (int rank = 0; rank < 4; rank++)
        assert_int_equal(job.placement.ranks[rank].nic, expected[rank]);
    pt_placement_free(&job.placement);
}

/* Scattered domains, some GPUs withheld, and hosts on random switches. Returns the world. */
static int draw_job(uint64_t *seed, int tp, struct job *job)
{
    int world = 0, tasks = tp * (1 + draw(seed, GPUS / tp));
    for (int count = 1 + draw(seed, MAX_HOSTS); count; count--, world += tasks) {
        char domains[GPUS + 1] = "", switches[32];
        int kinds = 1 + draw(seed, 4), leaf = draw(seed, 6);
        for (int i = 0; i < GPUS; i++)
            domains[i] = (char)('0' + draw(seed, kinds));
        snprintf(switches, sizeof switches, "spine%d.leaf%d", leaf % 2, leaf);
        struct pt_host *host = add_host(job, domains, tasks, switches);
        for (int i = draw(seed, GPUS - tasks + 1); i; i--)
            host->gpus &= ~pt_bit(draw(seed, GPUS));
    }
    return world;
}

static void check_ranks(const struct pt_placement *placement)
{
    for (int position = 0, next = 0; position < placement->host_count; position++) {
        int index = placement->order[position];
        const struct pt_placed_host *placed = &placement->placed[index];
        uint64_t listed = 0;
        assert_int_equal(placed->group_rank, position);
        assert_int_equal(placed->first_rank, next);
        for (int i = 0; i < placed->gpu_count; i++)
            listed |= pt_bit(placed->gpus[i]);
        assert_int_equal(listed, placement->hosts[index].gpus);
        assert_int_equal(placed->gpu_count, __builtin_popcountll(listed));
        for (int task = 0; task < placement->hosts[index].tasks; task++) {
            const struct pt_placed_rank *rank = &placement->ranks[next++];
            assert_true(rank->host == index && rank->local_rank == task);
            assert_int_equal(rank->gpu, placed->gpus[task]);
        }
    }
}

/* A domain of n usable GPUs holds at most n / tp groups, so no placement links more than this. */
static int most_linked_groups(const struct job *job, int tp)
{
    int groups = 0;
    for (const struct pt_host *host = job->hosts; host < job->hosts + job->count; host++) {
        int sizes[GPUS] = {0}, room = 0;
        for (int gpu = 0; gpu < GPUS; gpu++)
            if (host->gpus & pt_bit(gpu))
                room += ++sizes[host->node->gpus[gpu].domain] % tp == 0;
        groups += (int)pt_min(room, host->tasks / tp);
    }
    return groups;
}

static void random_jobs_link_as_many_tensor_groups_as_possible(void **state)
{
    (void)state;
    uint64_t seed = 4;
    for (int i = 0; i < CASES; i++) {
        struct job job = {0};
        struct pt_spec spec = spec_of("");
        int tp = spec.degrees.tp = 2 + draw(&seed, 3);
        spec.degrees.pp = draw_divisor(&seed, draw_job(&seed, tp, &job) / tp);
        place(&job, spec);
        check_ranks(&job.placement);
        /* A ring can start anywhere, and a chain of two at either end. */
        if (spec.degrees.pp == 1 || (spec.degrees.pp == 2 && job.count % 2 == 0))
            assert_int_equal(job.placement.ranks[0].host, 0);

        struct pt_crossing tensor = measure(&job, PT_GRID_TP);
        assert_int_equal(tensor.by_link[PT_LINK_GPU], most_linked_groups(&job, tp));
        assert_int_equal(job.placement.warnings.count, tensor.slowest != PT_LINK_GPU);
        pt_placement_free(&job.placement);
    }
}

static void any_order_and_any_task_counts_give_a_whole_placement(void **state)
{
    (void)state;
    uint64_t seed = 5;
    for (int i = 0; i < CASES; i++) {
        struct job job = {0};
        struct pt_spec spec = spec_of("");
        int world = 0;
        draw_job(&seed, 1, &job);
        for (struct pt_host *host = job.hosts; host < job.hosts + job.count; host++)
            world += host->tasks = 1 + draw(&seed, host->tasks);
        spec.degrees.tp = draw_divisor(&seed, world);
        spec.degrees.cp = draw_divisor(&seed, world / spec.degrees.tp);
        shuffle_order(&seed, &spec);
        place(&job, spec);
        check_ranks(&job.placement);
        pt_placement_free(&job.placement);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gpus_are_permuted_only_for_links),
        cmocka_unit_test(shards_stay_under_one_switch),
        cmocka_unit_test(hosts_follow_the_switches_and_else_slurm),
        cmocka_unit_test(ragged_hosts_do_not_split_the_groups_of_others),
        cmocka_unit_test(spare_gpus_are_chosen_for_their_rails),
        cmocka_unit_test(hosts_on_the_same_rails_become_neighbours),
        cmocka_unit_test(cliques_are_racks_and_else_blocks_are),
        cmocka_unit_test(strict_makes_a_warning_an_error),
        cmocka_unit_test(a_host_without_gpus_is_named),
        cmocka_unit_test(gpus_share_out_their_nearest_nics),
        cmocka_unit_test(random_jobs_link_as_many_tensor_groups_as_possible),
        cmocka_unit_test(any_order_and_any_task_counts_give_a_whole_placement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
