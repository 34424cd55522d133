/* Placement by kind. */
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
    struct pt_device_types kinds;
    assert_ok(pt_device_types_read("", &kinds, &error));
    for (int i = 0; i < PT_COUNT(presets); i++) {
        assert_ok(pt_node_read(presets[i], &nodes[i], &error));
        pt_device_types_rate(&kinds, &nodes[i]);
    }
    pt_device_types_free(&kinds);
    return 0;
}

/* A letter for each host, where '-' uses no GPU; and the digit of its leaf switch, if any. */
static void add_hosts(struct job *job, const char *kinds, const char *leaves, int tasks)
{
    for (int i = 0; kinds[i]; i++) {
        struct pt_host *host = &job->hosts[job->count++];
        *host = (struct pt_host){.node = &nodes[strchr(letters, kinds[i]) - letters],
                                 .tasks = tasks,
                                 .gpus = kinds[i] == '-' ? 0 : pt_first_bits(tasks)};
        snprintf(host->name, sizeof host->name, "%c%d", kinds[i], job->count);
        pt_path_descend(&host->path, leaves ? leaves + i : "0", 1);
    }
}

static int try_place(struct job *job, struct pt_spec spec)
{
    pt_placement_free(&job->placement);
    return pt_place(&spec, job->hosts, job->count, &job->placement, &job->refusal);
}

static void place(struct job *job, const char *layout)
{
    if (try_place(job, spec_of(layout)))
        fail_msg("%s: %s", layout, job->refusal.message);
}

static void kinds_take_whole_stages_or_replicas_in_order_of_speed(void **state)
{
    (void)state;
    const struct {
        const char *kinds, *leaves, *layout, *order;
        enum pt_meeting meeting;
    } cases[] = {
        {"hhhh", NULL, "tp=2,pp=2", "h1 h2 h3 h4", PT_MEET_NOWHERE},
        {"-amh", NULL, "tp=2,pp=4", "h4 m3 a2 -1", PT_MEET_STAGES},
        {"ahah", NULL, "tp=2,pp=2", "h2 h4 a1 a3", PT_MEET_STAGES},
        {"ahah", NULL, "tp=2,pp=2,shares=3:1", "h2 a1 h4 a3", PT_MEET_REPLICAS},
        {"ahah", NULL, "tp=2,pp=2,order=tp-cp-pp-dp", "h2 a1 h4 a3", PT_MEET_STAGES},
        {"aahhhh", NULL, "tp=2,pp=2", "h3 h4 a1 h5 h6 a2", PT_MEET_REPLICAS},
        {"ahhh", NULL, "tp=2,pp=2", "h2 h3 h4 a1", PT_MEET_BOTH},
        {"ahah", NULL, "pp=2,ep=4,shares=1x4", "h2 h4 a1 a3", PT_MEET_STAGES},
        {"hhhhaaaa", "12121212", "tp=2,cp=2", "h1 h3 h2 h4 a5 a7 a6 a8", PT_MEET_REPLICAS},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct job job = {0};
        char order[128] = "";
        add_hosts(&job, cases[i].kinds, cases[i].leaves, 2);
        place(&job, cases[i].layout);
        for (int j = 0; j < job.count; j++)
            pt_append(order, sizeof order, "%s%s", j ? " " : "",
                      job.hosts[job.placement.order[j]].name);
        assert_string_equal(order, cases[i].order);
        assert_int_equal(job.placement.arrangement.meeting, cases[i].meeting);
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
    assert_contains(one_maker.placement.warnings.messages[0], "would mix kinds");
    pt_placement_free(&one_maker.placement);
}

static void a_gpu_without_a_name_is_no_new_kind(void **state)
{
    (void)state;
    struct pt_gpu nameless[2] = {0};
    struct job job = {0};
    add_hosts(&job, "hh", NULL, 2);
    job.hosts[0].node = &(struct pt_node){.gpu_count = 2, .gpus = nameless};
    place(&job, "cp=4");
    assert_int_equal(job.placement.kinds.count, 1);
    pt_placement_free(&job.placement);
}

static void check_groups(const struct pt_placement *placement)
{
    static const enum pt_grid_group whole[] = {PT_GRID_TP, PT_GRID_CP, PT_GRID_EP, PT_GRID_PP,
                                               PT_GRID_DP};
    enum pt_meeting meeting = placement->arrangement.meeting;
    for (int rank = 0; rank < placement->spec.world; rank++) {
        int kind = placement->placed[placement->ranks[rank].host].kind, members[8 * MAX_HOSTS];
        assert_int_equal(kind, pt_kind_of_rank(&placement->kinds, &placement->spec,
                                               placement->arrangement, rank));
        for (int i = 0; i < PT_COUNT(whole); i++) {
            if ((whole[i] == PT_GRID_PP && meeting != PT_MEET_REPLICAS) ||
                (whole[i] == PT_GRID_DP && meeting != PT_MEET_STAGES))
                continue;
            pt_grid_members(&placement->spec, rank, whole[i], members);
            assert_int_equal(kind, placement->placed[placement->ranks[members[0]].host].kind);
        }
    }
}

static int roll(uint64_t *dice, int count)
{
    return (int)(pt_mix64((*dice)++) % (uint64_t)count);
}

static void groups_stay_within_a_kind_or_the_refusal_names_a_layout_that_does(void **state)
{
    (void)state;
    static const char *const orders[] = {"tp-cp-dp-pp", "tp-cp-pp-dp", "tp-pp-dp-cp", "dp-tp-cp-pp",
                                         "pp-dp-cp-tp"};
    int seen[PT_MEET_INSIDE + 1] = {0};
    for (uint64_t trial = 0, dice = 0; trial < CASES; trial++) {
        struct job job = {0};
        for (int kind = 0, kinds = 2 + roll(&dice, 2); kind < kinds; kind++)
            for (int hosts = 1 + roll(&dice, 4), tasks = 1 << roll(&dice, 3); hosts--;)
                add_hosts(&job, (const char[]){letters[kind], '\0'}, NULL, tasks);
        char text[PT_SPEC_TEXT_SIZE];
        static const char *const keys[] = {"tp", "cp", "pp", "ep", "etp"};
        snprintf(text, sizeof text, "order=%s", orders[roll(&dice, PT_COUNT(orders))]);
        for (int i = 0; i < PT_COUNT(keys); i++)
            pt_append(text, sizeof text, ",%s=%d", keys[i],
                      roll(&dice, 2) ? 1 : 2 + roll(&dice, 3));
        if (try_place(&job, spec_of(text))) {
            const char *fix = strstr(job.refusal.message, "; use dp=");
            if (!strstr(job.refusal.message, "would mix kinds"))
                continue;
            seen[PT_MEET_INSIDE]++;
            fix += strlen("; use ");
            snprintf(text, sizeof text, "%.*s", (int)(strstr(fix, ", or") - fix), fix);
            place(&job, text);
        }
        seen[job.placement.arrangement.meeting]++;
        check_groups(&job.placement);
        pt_placement_free(&job.placement);
    }
    for (int meeting = PT_MEET_STAGES; meeting <= PT_MEET_INSIDE; meeting++)
        assert_true(seen[meeting] >= 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_take_whole_stages_or_replicas_in_order_of_speed),
        cmocka_unit_test(only_other_frameworks_on_one_maker_may_mix_a_group),
        cmocka_unit_test(a_gpu_without_a_name_is_no_new_kind),
        cmocka_unit_test(groups_stay_within_a_kind_or_the_refusal_names_a_layout_that_does),
    };
    int failed = cmocka_run_group_tests(tests, read_nodes, NULL);
    for (int i = 0; i < PT_COUNT(nodes); i++)
        pt_node_free(&nodes[i]);
    return failed;
}
