/* Placement by type. */
#include "tests/topology/helpers.h"

#include <stdio.h>

#include "common/text.h"
#include "planner/cost/gpu_types.h"
#include "topology/placement/placement.h"

enum { MAX_HOSTS = 48, CASES = 3000 };

static const char letters[] = "hma-";
static const char *const presets[] = {"dgx-h100", "mi300x", "dgx-a100", "dgx-a100"};
static struct pt_node nodes[PT_COUNT(presets)];

struct job {
    int count;
    struct pt_host hosts[MAX_HOSTS];
    struct pt_placement placement;
    struct pt_error refusal;
};

static int read_nodes(void **state)
{
    (void)state;
    struct pt_device_types types;
    assert_ok(pt_device_types_read("", &types, &error));
    for (int i = 0; i < PT_COUNT(presets); i++) {
        assert_ok(pt_node_read(presets[i], &nodes[i], &error));
        pt_device_types_rate(&types, &nodes[i]);
    }
    pt_device_types_free(&types);
    return 0;
}

/* A letter for each host, where '-' uses no GPU; and the digit of its leaf switch, if any. */
static void add_hosts(struct job *job, const char *types, const char *leaves, int tasks)
{
    for (int i = 0; types[i]; i++) {
        struct pt_host *host = &job->hosts[job->count++];
        *host = (struct pt_host){.node = &nodes[strchr(letters, types[i]) - letters],
                                 .tasks = tasks,
                                 .gpus = types[i] == '-' ? 0 : pt_first_bits(tasks)};
        snprintf(host->name, sizeof host->name, "%c%d", types[i], job->count);
        pt_path_descend(&host->path, leaves ? leaves + i : "0", 1);
    }
}

static int try_place(struct job *job, struct pt_spec spec)
{
    pt_placement_free(&job->placement);
    return pt_place_model(&spec, NULL, job->hosts, job->count, &job->placement, &job->refusal);
}

static void place(struct job *job, const char *layout)
{
    if (try_place(job, spec_of(layout)))
        fail_msg("%s: %s", layout, job->refusal.message);
}

static void types_take_whole_stages_or_replicas_in_order_of_speed(void **state)
{
    (void)state;
    const struct {
        const char *types, *leaves, *layout, *order;
        enum pt_type_boundary boundary;
    } cases[] = {
        {"hhhh", NULL, "tp=2,pp=2", "h1 h2 h3 h4", PT_BOUNDARY_NONE},
        {"-amh", NULL, "tp=2,pp=4", "h4 m3 a2 -1", PT_BOUNDARY_STAGES},
        {"ahah", NULL, "tp=2,pp=2", "h2 h4 a1 a3", PT_BOUNDARY_STAGES},
        {"ahah", NULL, "tp=2,pp=2,shares=3:1", "h2 a1 h4 a3", PT_BOUNDARY_REPLICAS},
        {"ahah", NULL, "tp=2,pp=2,order=tp-cp-pp-dp", "h2 a1 h4 a3", PT_BOUNDARY_STAGES},
        {"aahhhh", NULL, "tp=2,pp=2", "h3 h4 a1 h5 h6 a2", PT_BOUNDARY_REPLICAS},
        {"ahhh", NULL, "tp=2,pp=2", "h2 h3 h4 a1", PT_BOUNDARY_BOTH},
        {"ahah", NULL, "pp=2,ep=4,shares=1x4", "h2 h4 a1 a3", PT_BOUNDARY_STAGES},
        {"hhhhaaaa", "12121212", "tp=2,cp=2", "h1 h3 h2 h4 a5 a7 a6 a8", PT_BOUNDARY_REPLICAS},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct job job = {0};
        char order[128] = "";
        add_hosts(&job, cases[i].types, cases[i].leaves, 2);
        place(&job, cases[i].layout);
        for (int j = 0; j < job.count; j++)
            pt_append(order, sizeof order, "%s%s", j ? " " : "",
                      job.hosts[job.placement.order[j]].name);
        assert_string_equal(order, cases[i].order);
        assert_int_equal(job.placement.arrangement.boundary, cases[i].boundary);
        pt_placement_free(&job.placement);
    }
}

static void only_other_frameworks_on_one_maker_may_mix_a_group(void **state)
{
    (void)state;
    struct job one_maker = {0}, two_makers = {0};
    add_hosts(&one_maker, "ha", NULL, 2);
    add_hosts(&two_makers, "hm", NULL, 2);
    assert_true(try_place(&one_maker, spec_of("cp=4")));
    assert_true(try_place(&two_makers, spec_of("cp=4,stack=megatron")));
    place(&one_maker, "cp=4,stack=megatron");
    assert_contains(one_maker.placement.warnings.messages[0], "would mix GPU types");
    pt_placement_free(&one_maker.placement);
}

static void a_gpu_without_a_name_is_no_new_type(void **state)
{
    (void)state;
    struct pt_gpu nameless[2] = {0};
    struct job job = {0};
    add_hosts(&job, "hh", NULL, 2);
    job.hosts[0].node = &(struct pt_node){.gpu_count = 2, .gpus = nameless};
    place(&job, "cp=4");
    assert_int_equal(job.placement.types.count, 1);
    pt_placement_free(&job.placement);
}

static void check_groups(const struct pt_placement *placement)
{
    static const enum pt_grid_group whole[] = {PT_GRID_TP, PT_GRID_CP, PT_GRID_EP, PT_GRID_PP,
                                               PT_GRID_DP};
    enum pt_type_boundary boundary = placement->arrangement.boundary;
    for (int rank = 0; rank < placement->spec.world; rank++) {
        int type = placement->placed[placement->ranks[rank].host].type, members[8 * MAX_HOSTS];
        assert_int_equal(type, pt_type_of_rank(&placement->types, &placement->spec,
                                               placement->arrangement, rank));
        for (int i = 0; i < PT_COUNT(whole); i++) {
            if ((whole[i] == PT_GRID_PP && boundary != PT_BOUNDARY_REPLICAS) ||
                (whole[i] == PT_GRID_DP && boundary != PT_BOUNDARY_STAGES))
                continue;
            pt_grid_members(&placement->spec, rank, whole[i], members);
            assert_int_equal(type, placement->placed[placement->ranks[members[0]].host].type);
        }
    }
}

static int roll(uint64_t *dice, int count)
{
    return (int)(pt_mix64((*dice)++) % (uint64_t)count);
}

static void groups_stay_within_a_type_or_the_refusal_names_a_layout_that_does(void **state)
{
    (void)state;
    static const char *const orders[] = {"tp-cp-dp-pp", "tp-cp-pp-dp", "tp-pp-dp-cp", "dp-tp-cp-pp",
                                         "pp-dp-cp-tp"};
    int seen[PT_BOUNDARY_INSIDE + 1] = {0};
    for (uint64_t round = 0, dice = 0; round < CASES; round++) {
        struct job job = {0};
        for (int type = 0, types = 2 + roll(&dice, 2); type < types; type++)
            for (int hosts = 1 + roll(&dice, 4), tasks = 1 << roll(&dice, 3); hosts--;)
                add_hosts(&job, (const char[]){letters[type], '\0'}, NULL, tasks);
        char text[PT_SPEC_TEXT_SIZE];
        static const char *const keys[] = {"tp", "cp", "pp", "ep", "etp"};
        snprintf(text, sizeof text, "order=%s", orders[roll(&dice, PT_COUNT(orders))]);
        for (int i = 0; i < PT_COUNT(keys); i++)
            pt_append(text, sizeof text, ",%s=%d", keys[i],
                      roll(&dice, 2) ? 1 : 2 + roll(&dice, 3));
        if (try_place(&job, spec_of(text))) {
            const char *fix = strstr(job.refusal.message, "; use dp=");
            if (!strstr(job.refusal.message, "would mix GPU types"))
                continue;
            seen[PT_BOUNDARY_INSIDE]++;
            fix += strlen("; use ");
            snprintf(text, sizeof text, "%.*s", (int)(strstr(fix, ", or") - fix), fix);
            place(&job, text);
        }
        seen[job.placement.arrangement.boundary]++;
        check_groups(&job.placement);
        pt_placement_free(&job.placement);
    }
    for (int boundary = PT_BOUNDARY_STAGES; boundary <= PT_BOUNDARY_INSIDE; boundary++)
        assert_true(seen[boundary] >= 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_take_whole_stages_or_replicas_in_order_of_speed),
        cmocka_unit_test(only_other_frameworks_on_one_maker_may_mix_a_group),
        cmocka_unit_test(a_gpu_without_a_name_is_no_new_type),
        cmocka_unit_test(groups_stay_within_a_type_or_the_refusal_names_a_layout_that_does),
    };
    int failed = cmocka_run_group_tests(tests, read_nodes, NULL);
    for (int i = 0; i < PT_COUNT(nodes); i++)
        pt_node_free(&nodes[i]);
    return failed;
}
